"""Whoever records Moor's own connections, or answers in the hub's place, gets no secret and no way in."""

import base64
import json
import re
import struct
import uuid

import pytest

from lab import eventually, places
from sshd import start_sshd

HEAD = "10.1.0.254"
PORTS = "15000-15031"
MARK = "a variable that only the job may see"
FRAME_HEADER = struct.Struct("=HHI")

# srun runs it last, with the variable by which it has invited the nodes.
EPILOG = "#!/bin/sh\necho $SLURM_MOOR_HUB >hub-contact\n"

# In place of ssh. It keeps a copy of the proxy's standard input, and holds n2 back while there is a file.
REMOTE_SHELL = """#!/bin/sh
read -r line
echo "$line" >proxy-config
while [ "$1" = n2 ] && [ -e hold-n2 ]; do sleep 0.02; done
echo "$line" | ssh "$@"
"""


@pytest.fixture(scope="module")
def tapped_lab(open_lab):
    lab = open_lab(nodes=2)
    try:
        start_sshd(lab)
        for name, text in {"rsh": REMOTE_SHELL, "epilog": EPILOG}.items():
            (lab.work / name).write_text(text)
            (lab.work / name).chmod(0o755)
        yield lab
    finally:
        lab.close()


@pytest.fixture
def lab(tapped_lab):
    yield tapped_lab
    try:
        tapped_lab.check_tidy()
    finally:
        tapped_lab.cancel_jobs()


@pytest.fixture(scope="module")
def rendezvous(binary):
    return binary("testsuite/cluster/programs/rendezvous.c")


class Wiretap:
    """programs/wiretap.py, on the lab's switch."""

    def __init__(self, lab, script):
        self.lab = lab
        self.command = ["/usr/bin/python3", script]

    def start(self, action, *arguments):
        self.until = self.lab.work / uuid.uuid4().hex
        self.process = self.lab.start(*self.command, action, PORTS, self.until, *arguments, node="switch",
                                      LAB_USER="")
        assert self.process.stdout.readline() == "ready\n", self.process.stderr.read()

    def record(self):
        self.start("record", "n1-eno2", "n2-eno2")

    def stop(self):
        """Gives the server of each connection, what its client has sent, and what it has answered."""
        self.until.touch()
        ending = self.lab.finish(self.process)
        assert ending.returncode == 0, ending.stderr
        return [(tuple(call["server"]), bytes.fromhex(call["sent"]), bytes.fromhex(call["answered"]))
                for call in json.loads(ending.stdout)]

    def check_replays_are_refused(self, recording, port):
        """The handshake alone is replayed too, since a server that took it would wait for more."""
        calls = [call for call in recording if call[0] == (HEAD, port) and call[2]]
        assert calls
        for server, sent, answered in calls:
            step = FRAME_HEADER.size + FRAME_HEADER.unpack_from(sent)[2]
            for replay in (sent[:2 * step], sent):
                ending = self.lab.run(*self.command, "replay", *server, replay.hex(), node="n2")
                assert ending.returncode == 0, ending.stderr
                assert len(ending.stdout) <= 2 * step and ending.stdout != answered[:step].hex()


@pytest.fixture
def wiretap(lab, source, publish):
    return Wiretap(lab, publish(source / "testsuite/cluster/programs/wiretap.py"))


def read_hub_contact(path):
    """The four words of the password and the hub's port, from a message that opens with a hub contact."""
    encoded = bytes.fromhex(path.read_text().split(":")[1])
    numbers = [sum((byte & 127) << 7 * index for index, byte in enumerate(digits))
               for digits in re.findall(rb"[\x80-\xff]*[\0-\x7f]", encoded)]
    _, _, *password = [number for number in numbers if number >> 32]  # after the id and the token
    first, last = map(int, PORTS.split("-"))
    (port,) = [number for number in numbers[:10] if first <= number <= last]
    assert len(password) >= 4
    return password[:4], port


def read_port_name(name):
    _, digits, port, *_ = name.split("/")
    return [int(word, 16) for word in re.findall(".{16}", digits)][1:], int(port)


def hub_ids(lab):
    """A spawned job's password is nowhere to be read, but its id travels beside it, in the hub contact."""
    sockets = "".join(lab.admin(node, "ss -Hxl") for node in ["head", *lab.nodes])
    return [int(digits, 16) for digits in set(re.findall(r"@moor/agent/(\w{16})", sockets))]


def spellings(secret):
    if isinstance(secret, str):
        plain = [secret.encode()]
    else:
        sevens = [secret >> shift & 127 for shift in range(0, secret.bit_length(), 7)]
        plain = [secret.to_bytes(8, "little"), secret.to_bytes(8, "big"), str(secret).encode(),
                 bytes([*(seven | 128 for seven in sevens[:-1]), sevens[-1]])]
    for form in plain:
        yield from (form, form.hex().encode(), form.hex().upper().encode())
        yield from (base64.b64encode(form[start:start + 6]) for start in range(3) if len(form) >= start + 6)


def check_holds_none(recording, secrets):
    streams = [stream for _, *both in recording for stream in both]
    assert any(streams)
    assert [secret for secret in secrets
            if any(form in stream for form in spellings(secret) for stream in streams)] == []


def test_a_recording_of_the_hub_holds_no_secret_and_its_port_is_closed_to_a_replay(lab, wiretap, rendezvous):
    wiretap.record()
    job = lab.start("srun", "--quiet", "--mpi=pmix", "-N2", "--epilog=./epilog", rendezvous, "spawn",
                    "replayed", MOOR_PORTS=PORTS, MARK=MARK)
    try:
        port_password, _ = read_port_name(job.stdout.readline())
        assert job.stdout.readline() == "served 2\n"
        recording = wiretap.stop()
        ids = hub_ids(lab)
        assert "moor-agent" not in lab.admin("head", "ss -Hltnp")
    finally:
        (lab.work / "replayed").touch()
    ending = lab.finish(job)
    assert (ending.returncode, ending.stderr) == (0, "")
    password, port = read_hub_contact(lab.work / "hub-contact")
    assert len(ids) == 2 and len([call for call in recording if call[0] == (HEAD, port)]) == 2
    check_holds_none(recording, [*password, *port_password, *ids, MARK])


def test_a_recording_of_mpiexecs_hosts_holds_no_secret_and_mpiexec_refuses_its_replay(
        lab, wiretap, installation, rendezvous):
    (lab.work / "hold-n2").touch()
    wiretap.record()
    early = Wiretap(lab, wiretap.command[1])
    early.record()
    job = lab.start(installation / "bin/mpiexec", "-host", "n1,n2", "-launcher-exec", "./rsh", rendezvous,
                    "spawn", "recorded", MOOR_PORTS=PORTS, MARK=MARK)
    try:
        # mpiexec listens for hosts only until all have come. n1's third segment is its hello.
        assert eventually(lambda: re.search(r"data_segs_out:([3-9]|\d\d)",
                                            lab.admin("n1", "ss -Htni dport ge :15000 and dport le :15031")))
        password, port = read_hub_contact(lab.work / "proxy-config")
        wiretap.check_replays_are_refused(early.stop(), port)
        (lab.work / "hold-n2").unlink()
        port_password, _ = read_port_name(job.stdout.readline())
        assert job.stdout.readline() == "served 2\n"
        ids = hub_ids(lab)
        assert len(ids) == 2
        check_holds_none(wiretap.stop(), [*password, *port_password, *ids, MARK])
    finally:
        (lab.work / "hold-n2").unlink(missing_ok=True)
        (lab.work / "recorded").touch()
    ending = lab.finish(job)
    assert (ending.returncode, ending.stderr) == (0, "")


def test_a_recording_of_an_mpi_port_holds_no_secret_and_the_port_refuses_its_replay(lab, wiretap, rendezvous):
    settings = {"MOOR_PORTS": PORTS, "MOOR_IFACE": "eno2"}
    wiretap.record()
    server = lab.start(rendezvous, "serve", 2, **settings)
    name = server.stdout.readline()
    password, port = read_port_name(name)
    try:
        assert lab.run(rendezvous, "call", 7, name, node="n1", **settings).returncode == 0
        recording = wiretap.stop()
        check_holds_none(recording, password)
        wiretap.check_replays_are_refused(recording, port)
    finally:
        client = lab.run(rendezvous, "call", 8, name, node="n2", **settings)
    ending = lab.finish(server)
    assert (client.returncode, ending.returncode, ending.stderr) == (0, 0, "")
    assert ending.stdout == "served 7\nserved 8\n"


@pytest.mark.parametrize("how", ["silent", "echoes"])
def test_an_intruder_on_one_of_mpiexecs_addresses_learns_nothing_and_does_not_stop_the_job(
        lab, wiretap, installation, hello, how):
    # From the nodes, this private address of the head leads to the switch. It comes first among the head's.
    devices = {"head": "10.2.0.254/32 dev docker0", "switch": "10.2.0.254/24 dev fabric"}
    for node, address in devices.items():
        lab.admin(node, f"ip address add {address}")
    try:
        wiretap.start("listen", "10.2.0.254", how)
        job = lab.run(installation / "bin/mpiexec", "-host", "n1,n2", "-launcher-exec", "./rsh", hello,
                      MOOR_PORTS=PORTS)
        heard = wiretap.stop()
    finally:
        for node, address in devices.items():
            lab.admin(node, f"ip address del {address}")
    assert places(job) == ["n1", "n2"]
    assert len({server for server, _, _ in heard}) == 2, "the proxies have called, and so have the agents"
    check_holds_none(heard, read_hub_contact(lab.work / "proxy-config")[0])
    for _, sent, _ in heard:
        assert len(sent) <= FRAME_HEADER.size + 16 + 32, "no more than a nonce and an HMAC"
