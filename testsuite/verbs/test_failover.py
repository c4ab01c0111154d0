"""A job on verbs outlives its cable, on TCP over the guests' second link."""

import pytest

from guests import PATIENCE, Paused
from lab import eventually
from rails import Mixed
from watching import read_until

pytestmark = pytest.mark.slow

PULLED = "ib0 (rxe0:1) on n2 has no carrier; traffic continues on eno2"


def carrier(job):
    """What n1 sends nearly all of the job's next rounds by."""
    def sent():
        return {"verbs": job.lab.bytes_sent("n1", "ib0"), "tcp": job.lab.bytes_sent("n1", "eno2")}

    job.goes_on()
    before = sent()
    job.goes_on()
    shares = {name: count - before[name] for name, count in sent().items()}
    assert min(shares.values()) < max(shares.values()) / 4, shares
    return max(shares, key=shares.get)


def test_a_job_moves_from_verbs_to_tcp_and_back_and_finishes_right(fragile_guests, binary):
    guests = fragile_guests
    mixed = binary("testsuite/cluster/programs/mixed.c", "-O2")
    job = Mixed(guests, mixed, rest=0, mpi="none", patience=PATIENCE)
    assert carrier(job) == "verbs" and guests.counters("n1", "sent_pkts") > [1000]

    repair = guests.lose_everything()
    job.says("traffic continues on eno2")
    assert carrier(job) == "tcp"
    repair()
    job.says("taken it back")
    assert carrier(job) == "verbs"

    guests.cable("n2", "ib0", "off")
    job.says("has no carrier")
    assert carrier(job) == "tcp"
    assert job.finish()[-1] == PULLED


def test_a_rank_moves_with_a_message_that_the_card_has_taken_and_it_has_not_read(fragile_guests, hello):
    guests = fragile_guests
    job = Paused(guests, hello, "bytes=8000")
    before = guests.counters("n1", "rdma_recvs")
    job.resume(1)
    assert eventually(lambda: guests.counters("n1", "rdma_recvs") > before, PATIENCE)
    guests.cable("n2", "ib0", "off")
    assert read_until(job.process.stderr, lambda text: "\n" in text, PATIENCE) == f"moor: {PULLED}\n"
    job.resume(0)
    ending = guests.finish(job.process)
    assert (ending.returncode, ending.stderr) == (0, "")


def test_no_access_to_a_window_is_lost_or_repeated_in_a_move_off_the_card(fragile_guests, binary):
    guests = fragile_guests
    job = Mixed(guests, binary("testsuite/cluster/programs/contended.c"), mpi="none", patience=PATIENCE)
    assert carrier(job) == "verbs"
    guests.cable("n2", "ib0", "off")
    job.says("has no carrier")
    assert carrier(job) == "tcp"
    assert job.finish() == [PULLED]
