"""A system log of the test's own, which the lab's jobs find through MOOR_SYSLOG."""

import json
import socket
import subprocess


class SystemLog:
    def __init__(self, lab):
        self.moorctl = lab.installation / "bin/moorctl"
        self.path = str(lab.work / "log")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(self.path)
        (lab.work / "log").chmod(0o666)
        self.received = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def entries(self):
        """All that has come so far. Call it after each job, because the socket may hold only ten."""
        try:
            while True:
                self.received.append(self.socket.recv(65536).decode())
        except BlockingIOError:
            return self.received

    def history(self):
        shown = subprocess.run([self.moorctl, "history", "--json", "-"], input="\n".join(self.entries()),
                               stdout=subprocess.PIPE, text=True, check=True, timeout=60)
        return json.loads(shown.stdout)
