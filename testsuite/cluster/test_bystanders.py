"""A port that flaps in a large job disturbs only the ranks that use it. With -s, the pauses are printed."""

import time

import pytest

from rails import SHORT, connections, damage, running

pytestmark = pytest.mark.slow

NODES = 16
VICTIM = f"n{NODES}"
CALLERS = 4  # the first ranks also exchange small messages with the victim's
BYSTANDERS = range(NODES - 2)  # all but the victim's rank and its partner
FLAPS = 3
SECONDS_UP = 4


def sockets_between_healthy_nodes(lab):
    return {(local, remote) for node in lab.nodes[:-1]
            for local, remote, holder in connections(lab, node, "ib0")
            if '"pairs"' in holder and not remote.startswith(f"10.2.0.{NODES}:")}


def run_pairs(lab, pairs, disturb):
    """Gives each rank's longest pause, and Moor's messages."""
    job = running(lab, pairs, words=["words=30000", f"callers={CALLERS}"], rest=50, **SHORT)
    time.sleep(2)  # for the standby's proof, and for connections that both ends opened at once
    before = sockets_between_healthy_nodes(lab)
    disturb()
    job.goes_on()
    after = sockets_between_healthy_nodes(lab)
    ending = job.stop()
    assert ending.returncode == 0, ending.stderr
    reports = sorted((int(rank), float(pause), int(echoes))
                     for rank, pause, echoes in map(str.split, ending.stdout.splitlines()))
    assert len(reports) == NODES and all(echoes > 0 for _, _, echoes in reports[:CALLERS])
    assert len(before) >= len(BYSTANDERS)
    assert before <= after, f"{len(before - after)} of {len(before)} sockets were closed"
    return [pause for _, pause, _ in reports], ending.stderr


@pytest.mark.parametrize("fault, seconds_down", [("unplugged", 2), ("silent", 6)])
def test_pairs_that_avoid_a_flapping_port_keep_their_connections_and_never_wait(new_lab, binary, fault,
                                                                                seconds_down):
    lab = new_lab(nodes=NODES)
    pairs = binary("testsuite/cluster/programs/pairs.c", "-O2")

    def flap():
        for _ in range(FLAPS):
            repair = damage(lab, fault, VICTIM, "ib0")
            time.sleep(seconds_down)
            repair()
            time.sleep(SECONDS_UP)

    calm, errors = run_pairs(lab, pairs, lambda: time.sleep(FLAPS * (seconds_down + SECONDS_UP)))
    assert errors == ""
    flapping, errors = run_pairs(lab, pairs, flap)
    groups = {"pairs that avoid the port": BYSTANDERS[CALLERS:], "those that also call it": range(CALLERS),
              "the pair that uses it": range(len(BYSTANDERS), NODES)}
    for name, ranks in groups.items():
        print(f"{name}: longest pause {max(flapping[rank] for rank in ranks):.2f} s, "
              f"and {max(calm[rank] for rank in ranks):.2f} s with no flap")

    # The shortest wait for the port would be the time that it takes to find a silent flow, about 2 s.
    assert max(flapping[rank] for rank in BYSTANDERS) < max(calm) + 1
    assert max(flapping) < 10
    assert "traffic continues on eno2" in errors
    assert all(f" {VICTIM}" in line for line in errors.splitlines()), errors
