"""A job on verbs outlives its cable, on TCP over the guests' second link."""

import pytest

from guests import PATIENCE
from rails import Mixed


@pytest.mark.slow
def test_a_job_moves_from_verbs_to_tcp_and_finishes_right(fragile_guests, binary):
    guests = fragile_guests
    before = guests.counters("n1", "sent_pkts")
    job = Mixed(guests, binary("testsuite/cluster/programs/mixed.c", "-O2"), mpi="none", patience=PATIENCE)
    job.goes_on()
    assert guests.counters("n1", "sent_pkts")[0] - before[0] > 1000

    on_ethernet = guests.bytes_sent("n1", "eno2")
    guests.cable("n2", "ib0", "off")
    job.says("traffic continues")
    job.goes_on()
    [line] = job.finish()
    assert line.startswith("ib0 (rxe0:1) on n") and line.endswith("traffic continues on eno2")
    assert guests.bytes_sent("n1", "eno2") - on_ethernet > 1_000_000
