"""A job that checks all its traffic while a test damages the networks, and the ways of damaging them."""

import itertools
import os
import re
import subprocess
import time
from pathlib import Path

from lab import eventually

# A quarter of it is how long a repaired port is first held back.
SHORT = {"MOOR_LINK_TIMEOUT": "4"}


def add_second_fabric(lab, crossing=True):
    """Gives each node an ib1 at 10.3.0.K, on a switch of its own."""
    lab.admin("switch", "ip link add name fabric2 up type bridge")
    for k, node in enumerate(lab.nodes, 1):
        lab.admin("switch", f"ip link add {node}-ib1 mtu 2044 up master fabric2 type veth "
                            f"peer name ib1 mtu 2044 netns $(cat /run/lab/{node}.pid)")
        lab.admin(node, f"""echo {2 if crossing else 1} | tee /proc/sys/net/ipv4/conf/*/rp_filter
                            ip address add 10.3.0.{k}/24 dev ib1; ip link set ib1 up""")


def wall(hook, rule):
    return (f"nft 'add table inet cut_{{nic}}; add chain inet cut_{{nic}} {hook} "
            f"{{{{ type filter hook {hook} priority 0; }}}}; add rule inet cut_{{nic}} {hook} {rule}'",
            "nft delete table inet cut_{nic}")


# Where each is staged, how, and how it is repaired.
FAULTS = {
    "down": ("{node}", "ip link set {nic} down", "ip link set {nic} up"),
    "unplugged": ("switch", "ip link set {node}-{nic} down", "ip link set {node}-{nic} up"),
    "silent": ("switch", "bridge link set dev {node}-{nic} state 0",
               "bridge link set dev {node}-{nic} state 3"),
    "one-way": ("{node}", *wall("input", "iifname {nic} drop")),
    "reset": ("{node}", *wall("input", "iifname {nic} meta l4proto tcp reject with tcp reset")),
    "lossy": ("{node}", *wall("input", "iifname {nic} numgen random mod 100 lt {percent} drop")),
    "stray resets": ("{node}", *wall("input", "iifname {nic} meta l4proto tcp numgen random mod 300 0 "
                                              "counter reject with tcp reset")),
    "throttled": ("switch", "tc qdisc add dev {node}-{nic} root tbf rate 20mbit burst 32k latency 100ms",
                  "tc qdisc delete dev {node}-{nic} root"),
}


def connections(lab, node, nic):
    """The local and the remote "ADDRESS:PORT" of each established TCP connection, and who holds it."""
    listing = lab.admin(node, f"""address=$(ip -4 -oneline address show {nic} | awk '{{ print $4 }}')
                                  ss -Htnp state established src ${{address%/*}}""")
    return [(words[2], words[3], "".join(words[4:])) for words in map(str.split, listing.splitlines())]


def silence_flows(lab, node, nic, hooks=("input", "output")):
    """The present connections lose everything and new ones pass, as behind a firewall that forgot them."""
    flows = {(local.split(":")[1], remote.split(":")[1]) for local, remote, _ in connections(lab, node, nic)}
    rules = {"input": f"iifname {nic} tcp dport . tcp sport",
             "output": f"oifname {nic} tcp sport . tcp dport"}
    ports = ", ".join(f"{local} . {remote}" for local, remote in flows)
    chains = [f"chain {hook} {{ type filter hook {hook} priority 0; {rules[hook]} {{ {ports} }} drop; }};"
              for hook in hooks if flows]
    lab.admin(node, f"echo 'table inet cut_{nic} {{ {' '.join(chains)} }}' | nft -f -")
    return lambda: lab.admin(node, f"nft delete table inet cut_{nic}")


def delay(lab, node, nic, seconds=0.02):
    """Each packet of the port takes so much longer, in each direction."""
    script = (Path(__file__).parent / "programs/delay_line.py").read_text()
    command = [lab.script, "on", "switch", "python3", "-c", script, f"{node}-{nic}", str(seconds)]
    line = subprocess.Popen(command, env=lab.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert line.stdout.readline()

    def repair():
        line.communicate(timeout=60)
        assert line.returncode == 0

    return repair


def damage(lab, fault, node, nic, **settings):
    """Gives the function that repairs it. A port can have one fault at a time."""
    if fault == "dead flows":
        return silence_flows(lab, node, nic)
    if fault == "half-dead flows":
        return silence_flows(lab, node, nic, hooks=["input"])
    if fault == "delay":
        return delay(lab, node, nic, **settings)
    place, cut, repair = (text.format(node=node, nic=nic, **{"percent": 30, **settings})
                          for text in FAULTS[fault])
    lab.admin(place, cut)
    return lambda: lab.admin(place, repair)


def damage_for(seconds, *arguments):
    repair = damage(*arguments)
    time.sleep(seconds)
    repair()


class Mixed:
    """A run of programs/mixed.c, or of a program that is watched and stopped by the same files.

    `options` are srun's, unless `launcher` takes its place. `words` are for the program.
    """

    numbers = itertools.count()

    def __init__(self, lab, program, *options, rest=5, mpi=None, patience=60, words=(), launcher=None,
                 **variables):
        self.lab = lab
        self.patience = patience
        self.name = f"mixed{next(self.numbers)}"
        self.errors = ""
        command = [*options, program, self.name, rest, *words]
        self.process = (lab.start(*launcher, *command, **variables) if launcher else
                        lab.start_srun(f"-N{len(lab.nodes)}", *command, mpi=mpi, **variables))
        os.set_blocking(self.process.stderr.fileno(), False)

    def file(self, suffix):
        return self.lab.work / f"{self.name}.{suffix}"

    def rounds(self):
        return self.file("rounds").stat().st_size if self.file("rounds").exists() else 0

    def lines(self):
        """The first line of each of Moor's messages so far."""
        self.errors += (self.process.stderr.buffer.raw.read() or b"").decode()
        return re.findall(r"^moor: (.*)\n", self.errors, re.MULTILINE)

    def goes_on(self):
        goal = self.rounds() + 3
        eventually(lambda: self.rounds() >= goal or self.process.poll() is not None, self.patience)
        assert self.rounds() >= goal, (self.lines(), self.errors)

    def says(self, pattern, count=1):
        """Waits until that many of its lines match."""
        assert eventually(lambda: sum(bool(re.search(pattern, line)) for line in self.lines()) >= count,
                          self.patience), self.errors

    def end(self):
        os.set_blocking(self.process.stderr.fileno(), True)
        job = self.lab.finish(self.process, self.patience)
        self.errors += job.stderr
        job.stderr = self.errors
        return job

    def stop(self):
        self.file("stop").touch()
        return self.end()

    def finish(self):
        """Stops it, checks that all was right, and gives Moor's lines."""
        job = self.stop()
        assert job.returncode == 0, job.stderr
        assert all(line.startswith("moor: ") for line in job.stderr.splitlines()), job.stderr
        self.longest_round = float(job.stdout or "nan")
        return [line.removeprefix("moor: ") for line in job.stderr.splitlines()]


def running(*arguments, **options):
    job = Mixed(*arguments, **options)
    job.goes_on()
    return job


def carriers(job, node="n1"):
    """The interfaces by which the node sends a fair part of the job's next rounds."""
    job.goes_on()
    nics = job.lab.admin(node, "cd /sys/class/net; ls -d ib? eno2").split()
    before = {nic: job.lab.bytes_sent(node, nic) for nic in nics}
    for _ in range(3):
        job.goes_on()
    sent = {nic: job.lab.bytes_sent(node, nic) - before[nic] for nic in nics}
    return {nic for nic in nics if sent[nic] > sum(sent.values()) / 20}
