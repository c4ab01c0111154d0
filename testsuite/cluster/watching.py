"""Running `watched` in a lab, and staging faults under it."""

import os
import select

from lab import eventually

PROGRAM = "testsuite/cluster/programs/watched.c"

# Where each is staged, how, and how it is mended. {node} is the victim, and {k} its number.
FAULTS = {
    "unplugged": ("switch", "ip link set {node}-ib0 down", "ip link set {node}-ib0 up"),
    "switched off": ("{node}", "ip link set ib0 down", "ip link set ib0 up"),
    "no address": ("{node}", "ip address flush dev ib0", "ip address add 10.2.0.{k}/24 dev ib0"),
    "silent": ("switch", "ip link set {node}-ib0 nomaster", "ip link set {node}-ib0 master fabric"),
    "one way": ("{node}", "nft 'add table inet cut; add chain inet cut out "
                "{{ type filter hook output priority 0; }}; add rule inet cut out oifname ib0 drop'",
                "nft delete table inet cut"),
}


def stage(lab, fault, node, mend=False):
    where, damage, repair = (part.format(node=node, k=node[1:]) for part in FAULTS[fault])
    lab.admin(where, repair if mend else damage)


def read_until(stream, is_complete, seconds=60):
    """Reads from a started command, past Python's buffer, until the text satisfies the condition."""
    text = ""
    while not is_complete(text):
        assert select.select([stream], [], [], seconds)[0], f"nothing came after: {text}"
        more = os.read(stream.fileno(), 65536).decode()
        assert more, f"the output ended after: {text}"
        text += more
    return text


def start_watched(lab, *command, nodes=None, each=1, mpi=None, **variables):
    """Starts the job on the fabric alone. Once its ranks have met it gives the process, with their `ids`."""
    nodes = nodes or len(lab.nodes)
    process = lab.start_srun(f"-N{nodes}", f"--ntasks-per-node={each}", *command, mpi=mpi,
                             **{"MOOR_IFACE": "ib0", **variables})
    lines = read_until(process.stdout, lambda text: text.count("\n") >= nodes * each).splitlines()
    process.ids = dict(map(int, line.split()) for line in lines)
    return process


def await_heartbeats(lab, rails=1, nodes=None):
    """Returns once each node's agent has had time for an echo: it has sent, and so has every other.

    A standby has heartbeats only after its proof, which takes place while the ranks already run.
    """
    nodes = nodes or lab.nodes

    def datagrams(node):
        return int(lab.admin(node, "grep ^Udp: /proc/net/snmp | tail -n 1").split()[1])

    assert eventually(lambda: all(lab.admin(node, "ss -Huln").count("\n") >= rails for node in nodes))
    before = {node: datagrams(node) for node in nodes}
    assert eventually(lambda: all(datagrams(node) >= before[node] + 2 * rails for node in nodes))


def job_id(lab):
    return lab.run("squeue", "--noheader", "--format=%A").stdout.strip()
