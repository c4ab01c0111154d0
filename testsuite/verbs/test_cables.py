"""A cable that fails under a job that has only verbs."""

import re

import pytest

from guests import PATIENCE, VERBS, Paused
from lab import eventually, the_message
from watching import PROGRAM, read_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def impatient_job(fabric_double, publish, hello):
    """Its card gives up on a lost peer long before its agents would."""
    library = publish(fabric_double("impatient.c", "libimpatient.so") / "libimpatient.so")
    return lambda guests, size: Paused(guests, "env", f"LD_PRELOAD={library}", hello, f"bytes={size}",
                                       MOOR_LINK_TIMEOUT=str(PATIENCE), **VERBS)


def talking(guests, binary):
    process = guests.start("srun", "--quiet", "-N2", binary(PROGRAM), "talk", "never", MOOR_LINK_TIMEOUT="10",
                           **VERBS)
    read_until(process.stdout, lambda text: text.count("\n") == 2, PATIENCE)
    return process


def last_words(guests, process):
    """The one message of a job that must end with both ports named."""
    job = guests.finish(process)
    message = the_message(job)
    assert job.returncode != 0
    for rank, node in enumerate(guests.nodes):
        assert f"\n  {node}  rank {rank}  ib0 (rxe0:1)  10.2.0.{rank + 1}  " in message, message
    assert "likely cause: " in message and "try: " in message
    return message


def test_a_pulled_cable_is_named_with_the_ports_event_and_the_counters_that_rose(fragile_guests, binary):
    process = talking(fragile_guests, binary)
    fragile_guests.cable("n2", "ib0", "off")
    [row] = re.findall(r"^  n2 .*", last_words(fragile_guests, process), re.M)
    assert "has no carrier" in row and "IBV_EVENT_PORT_ERR" in row and "carrier_down_count +1" in row


def test_silent_loss_ends_the_job_though_the_card_would_resend_for_ever(fragile_guests, binary):
    process = talking(fragile_guests, binary)
    fragile_guests.lose_everything()
    assert "completer_retry_err +" in last_words(fragile_guests, process)


@pytest.mark.parametrize("size", [8, 8000])
def test_a_connection_that_the_card_gave_up_in_an_outage_is_replaced(fragile_guests, impatient_job, size):
    job = impatient_job(fragile_guests, size)
    before = fragile_guests.counters("n1", "retry_exceeded_err")
    fragile_guests.admin("n2", "kill -STOP $(pidof hello)")  # or the ranks give up before the card does
    repair = fragile_guests.lose_everything()
    job.resume(0)
    assert eventually(lambda: fragile_guests.counters("n1", "retry_exceeded_err") != before, PATIENCE)
    repair()
    fragile_guests.admin("n2", "kill -CONT $(pidof hello)")
    job.resume(1)
    ending = fragile_guests.finish(job.process)
    assert (ending.returncode, ending.stderr) == (0, "")
