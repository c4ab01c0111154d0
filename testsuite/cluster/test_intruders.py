"""Someone who calls at a job's sockets without its secrets learns nothing, and the job does not notice."""

import os
import re

import pytest

from lab import await_hello_lines, eventually

OURS = r'users:\(\("(moor-agent|mpiexec|hello|dynamic)"'
ANOTHER_USER = 4321


def listeners(lab, node, kind):
    """The addresses at which the job's processes on that node of the lab listen, apart from Slurm's."""
    rows = [row for row in lab.admin(node, f"ss -Hlnp --{kind}").splitlines()
            if re.search(OURS, row) and ("LISTEN" in row or kind == "udp") and "slurmstepd" not in row]
    if kind == "unix":
        return [re.search(r"(@.*) \d+ +\* ", row)[1] for row in rows]
    return [re.sub(r"^(\*|0\.0\.0\.0|\[::\]):", f"{node}:", row.split()[3]) for row in rows]


def outlasts(lab, hello, launcher, start_intruders):
    job = lab.start(*launcher, hello, "until=go", "bytes=100000")
    await_hello_lines(job, 4)
    intruders = start_intruders()
    for intruder in intruders:
        assert intruder.stdout.readline() == "called\n", intruder.stderr.read()
    (lab.work / "go").touch()
    ending = lab.finish(job)
    (lab.work / "gone").touch()
    assert (ending.returncode, ending.stderr) == (0, "")
    assert [lab.finish(intruder).stdout for intruder in intruders] == [""] * len(intruders)


@pytest.fixture
def intruder(source, publish):
    return ["/usr/bin/python3", publish(source / "testsuite/cluster/programs/intruder.py")]


@pytest.mark.parametrize("way", ["srun", "mpiexec"])
def test_an_intruder_at_every_port(new_lab, installation, hello, intruder, way):
    lab = new_lab()

    def start_intruder():
        addresses = [address for node in ["head", *lab.nodes] for address in listeners(lab, node, "tcp")
                     if node == "n1" or not address.startswith("127.")]
        assert len(addresses) >= 4, "four ranks"
        heartbeats = eventually(lambda: [f"udp:{address}" for address in listeners(lab, "n2", "udp")])
        assert heartbeats
        return [lab.start(*intruder, *addresses, *heartbeats, node="n1")]

    launcher = {"srun": ["srun", "--quiet", "--mpi=pmix", "-N2", "-n4"],
                "mpiexec": ["salloc", "--quiet", "-N2", "-n4", installation / "bin/mpiexec"]}[way]
    outlasts(lab, hello, launcher, start_intruder)


def test_intruders_at_an_mpi_port_do_not_keep_its_client_out(new_lab, binary, intruder):
    lab = new_lab()
    dynamic = binary("testsuite/mpi/programs/dynamic.c")
    server = lab.start("srun", "--quiet", "--mpi=pmix", "-wn1", dynamic, "serve", "disconnect")
    port = server.stdout.readline()
    addresses = listeners(lab, "n1", "tcp") + listeners(lab, "n1", "unix")
    assert len(addresses) >= 2, "the port's own two"
    caller = lab.start(*intruder, *addresses, node="n1")
    assert caller.stdout.readline() == "called\n", caller.stderr.read()

    client = lab.srun("-wn2", dynamic, "call", "disconnect", port)
    (lab.work / "gone").touch()
    for job in (client, lab.finish(server)):
        assert (job.returncode, job.stdout, job.stderr) == (0, "2 have talked\n", "")
    assert lab.finish(caller).stdout == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="a lab that root did not start has one user")
def test_another_user_at_every_local_socket(new_lab, hello, intruder):
    lab = new_lab()
    other = ["setpriv", f"--reuid={ANOTHER_USER}", f"--regid={ANOTHER_USER}", "--clear-groups"]

    def start_intruders():
        sockets = {node: listeners(lab, node, "unix") for node in ["head", "n1"]}
        assert all(sockets.values()), sockets
        return [lab.start(*other, *intruder, *names, node=node, LAB_USER="root")
                for node, names in sockets.items()]

    outlasts(lab, hello, ["srun", "--quiet", "--mpi=pmix", "-N2", "-n4"], start_intruders)
