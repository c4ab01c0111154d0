"""Records, replays and impersonates within a lab. Ports are given as FIRST-LAST, and bytes in hexadecimal.

    wiretap.py record PORTS UNTIL INTERFACE...  the TCP connections to those ports that cross the interfaces
    wiretap.py listen PORTS UNTIL ADDRESS HOW   those that it accepts there, where it is "silent" or "echoes"
    wiretap.py replay HOST PORT BYTES           sends them, and prints what comes back until it is closed

The first two print "ready", and once the file UNTIL exists, the connections as JSON.
"""

import json
import os
import select
import socket
import struct
import sys
import time

EVERY_PROTOCOL, IPV4, SYN, ACK = 0x0003, 0x0800, 0x02, 0x10
SOL_PACKET, PACKET_STATISTICS = 263, 6


def port_range(text):
    first, last = map(int, text.split("-"))
    return range(first, last + 1)


def readable(sockets, until):
    """Yields each socket that has something to read, until the file exists and none has."""
    print("ready", flush=True)
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        is_over = os.path.exists(until)
        ready = select.select(sockets, [], [], 0.02)[0]
        if is_over and not ready:
            return
        yield from ready


def record(ports, until, *interfaces):
    taps = [socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) for _ in interfaces]
    for tap, interface in zip(taps, interfaces):
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        tap.bind((interface, EVERY_PROTOCOL))

    starts, streams, calls = {}, {}, set()
    for tap in readable(taps, until):
        packet, (_, protocol, *_) = tap.recvfrom(1 << 17)
        if protocol != IPV4 or packet[9] != socket.IPPROTO_TCP:
            continue
        segment = packet[(packet[0] & 15) * 4:]
        from_port, to_port, sequence, _, offset, flags = struct.unpack_from("!HHIIBB", segment)
        way = (socket.inet_ntoa(packet[12:16]), from_port), (socket.inet_ntoa(packet[16:20]), to_port)
        if flags & SYN and (from_port if flags & ACK else to_port) in port_range(ports):
            starts[way] = sequence + 1
            streams.setdefault(way, bytearray())
            calls.add(way[::-1] if flags & ACK else way)
        elif way in starts and (data := segment[(offset >> 4) * 4:]):
            position = (sequence - starts[way]) % 2**32
            streams[way] = streams[way].ljust(position, b"\0")
            streams[way][position:position + len(data)] = data

    for tap in taps:
        _, lost = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert lost == 0, "the recording is not whole"
    print(json.dumps([{"server": way[1], "sent": streams.get(way, b"").hex(),
                       "answered": streams.get(way[::-1], b"").hex()} for way in calls]))


def listen(ports, until, address, how):
    sockets = [socket.create_server((address, port)) for port in port_range(ports)]
    heard = {}
    for ready in readable(sockets, until):
        if ready not in heard:
            sockets.append(ready.accept()[0])
            heard[sockets[-1]] = b""
            continue
        try:
            data = ready.recv(1 << 16)
            heard[ready] += data
            ready.sendall(data if how == "echoes" else b"")
        except ConnectionError:
            data = b""
        if not data:
            sockets.remove(ready)
    print(json.dumps([{"server": caller.getsockname(), "sent": data.hex(), "answered": ""}
                      for caller, data in heard.items()]))


def replay(host, port, text):
    caller = socket.create_connection((host, int(port)), timeout=20)
    try:
        caller.sendall(bytes.fromhex(text))
        while data := caller.recv(1 << 16):
            print(data.hex(), end="")
    except ConnectionError:  # it was closed with some of the replay unread
        pass


{"record": record, "listen": listen, "replay": replay}[sys.argv[1]](*sys.argv[2:])
