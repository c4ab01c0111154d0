"""A job that checks all its traffic while a test damages the networks, and the ways of damaging them."""

import itertools
import os
import re

from lab import eventually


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
}


def damage(lab, fault, node, nic):
    """Gives the function that repairs it."""
    place, cut, repair = (text.format(node=node, nic=nic) for text in FAULTS[fault])
    lab.admin(place, cut)
    return lambda: lab.admin(place, repair)


class Mixed:
    """A run of programs/mixed.c."""

    numbers = itertools.count()

    def __init__(self, lab, program, *options, rest=5, mpi=None, patience=60, **variables):
        self.lab = lab
        self.patience = patience
        self.name = f"mixed{next(self.numbers)}"
        self.errors = ""
        self.process = lab.start_srun(f"-N{len(lab.nodes)}", *options, program, self.name, rest, mpi=mpi,
                                      **variables)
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

    def finish(self):
        """Stops it, checks that all was right, and gives Moor's lines."""
        self.file("stop").touch()
        job = self.end()
        assert job.returncode == 0, job.stderr
        assert all(line.startswith("moor: ") for line in job.stderr.splitlines()), job.stderr
        self.longest_round = float(job.stdout or "nan")
        return [line.removeprefix("moor: ") for line in job.stderr.splitlines()]
