"""A cable that fails under a job that has only verbs."""

import re

import pytest

from guests import PATIENCE, VERBS
from lab import the_message
from watching import PROGRAM, read_until

pytestmark = pytest.mark.slow


def last_words(guests, command, damage, **variables):
    """The one message of a job that is damaged as it talks, and which must end with both ports named."""
    process = guests.start("srun", "--quiet", "-N2", *command, "talk", "never", **VERBS, **variables)
    read_until(process.stdout, lambda text: text.count("\n") == 2, PATIENCE)
    damage()
    job = guests.finish(process)
    message = the_message(job)
    assert job.returncode != 0
    for rank, node in enumerate(guests.nodes):
        assert f"\n  {node}  rank {rank}  ib0 (rxe0:1)  10.2.0.{rank + 1}  " in message, message
    assert "likely cause: " in message and "try: " in message
    return message


def test_a_pulled_cable_is_named_with_the_ports_event_and_the_counters_that_rose(fragile_guests, binary):
    message = last_words(fragile_guests, [binary(PROGRAM)], lambda: fragile_guests.cable("n2", "ib0", "off"),
                         MOOR_LINK_TIMEOUT="10")
    [row] = re.findall(r"^  n2 .*", message, re.M)
    assert "has no carrier" in row and "IBV_EVENT_PORT_ERR" in row and "carrier_down_count +1" in row


def lose_everything(guests):
    return lambda: guests.admin("n2", "tc qdisc add dev ib0 root netem loss 100%")


def test_silent_loss_ends_the_job_though_the_card_would_resend_for_ever(fragile_guests, binary):
    message = last_words(fragile_guests, [binary(PROGRAM)], lose_everything(fragile_guests),
                         MOOR_LINK_TIMEOUT="10")
    assert "completer_retry_err +" in message
