"""delay_line.py PORT SECONDS: on a lab's switch, holds each frame of that port so long, in both directions.

It needs no netem. The port leaves its bridge, a veth pair takes its place, and packet sockets carry the
frames between the two. It prints a line once that is so, and puts the port back when its input ends.
"""

import collections
import os
import select
import socket
import subprocess
import sys
import time

ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_VNET_HDR = 15  # keeps the state of the checksum and segmentation offloads with each frame


def ip_link(*commands):
    subprocess.run(["ip", "-batch", "-"], input="".join(f"link {line}\n" for line in commands), text=True,
                   check=True)


def tap(interface):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    end.bind((interface, ETH_P_ALL))
    return end


def relay(one, other, seconds):
    held = collections.deque()
    while True:
        patience = max(0, held[0][0] - time.monotonic()) if held else None
        for source in select.select([sys.stdin, one, other], [], [], patience)[0]:
            if source is sys.stdin:
                return
            frame, (_, _, direction, *_) = source.recvfrom(1 << 17)
            if direction != socket.PACKET_OUTGOING:
                held.append((time.monotonic() + seconds, other if source is one else one, frame))
        while held and held[0][0] <= time.monotonic():
            _, target, frame = held.popleft()
            try:
                target.send(frame)
            except OSError:  # a switch drops what it cannot deliver
                pass


def main(port, seconds):
    link = subprocess.check_output(["ip", "-oneline", "link", "show", port], text=True).split()
    bridge, mtu = (link[link.index(key) + 1] for key in ("master", "mtu"))
    ip_link(f"add {port}-in mtu {mtu} type veth peer name {port}-out mtu {mtu}",
            f"set {port}-in up", f"set {port}-out up master {bridge}")
    try:
        ends = tap(port), tap(f"{port}-in")
        ip_link(f"set {port} nomaster")
        os.write(sys.stdout.fileno(), b"ready\n")
        relay(*ends, float(seconds))
    finally:
        ip_link(f"set {port}-out nomaster", f"set {port} master {bridge}", f"delete {port}-in")


main(*sys.argv[1:])
