"""intruder.py ADDRESS...: calls at each as one who lacks the job's secrets, and prints what it is told.

An address is HOST:PORT, udp:HOST:PORT, or @NAME for a local socket. Some callers then stay, silent, until
"gone" exists.
"""

import os
import random
import socket
import sys
import time

NOISE = random.Random(1).randbytes(70000)
OPENINGS = [b"", b"GET / HTTP/1.0\r\n\r\n", bytes(64), b"\xff" * 64, NOISE[:5], NOISE[:8] + bytes(8), NOISE]


def connect(address):
    if address.startswith("@"):
        caller = socket.socket(socket.AF_UNIX)
        caller.settimeout(10)
        caller.connect("\0" + address[1:])
        return caller
    if address.startswith("udp:"):
        _, host, port = address.split(":")
        caller = socket.socket(type=socket.SOCK_DGRAM)
        caller.connect((host, int(port)))
        return caller
    return socket.create_connection(tuple(address.rsplit(":", 1)), timeout=10)


callers = []
for address in sys.argv[1:]:
    for opening in OPENINGS * 2:
        callers.append((address, connect(address)))
        try:
            callers[-1][1].sendall(opening)
        except OSError:  # the connection has been closed
            pass
    for _, caller in callers[-len(OPENINGS):]:
        caller.close()
    del callers[-len(OPENINGS):]

print("called", flush=True)
deadline = time.monotonic() + 60
while not os.path.exists("gone") and time.monotonic() < deadline:
    time.sleep(0.05)

for address, caller in callers:
    caller.setblocking(False)
    try:
        if told := caller.recv(100):
            print(address, told)
    except OSError:
        pass
