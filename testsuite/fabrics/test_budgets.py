"""What a message may cost on each personality, in counts. The costs are those of both ranks together."""

import functools
import json

import pytest

from case_files import assert_all_passed
from personalities import PERSONALITIES, slow_unless

KiB = 1 << 10
MiB = 1 << 20
SHORT = [0, 8, 64, KiB, 4 * KiB, 8 * KiB]
MEDIUM = [16 * KiB, 32 * KiB, 64 * KiB, 128 * KiB]
LONG = [256 * KiB, MiB, 4 * MiB]
HUGE = [64 * MiB]

# Acknowledgements and the like are rare, but add a little to each average.
SLACK = 0.05
RTS_READ_DATA = 3
SAVED_REGISTERS = 2 * 32 * 64  # bytes of a payload that two stacks may hold, from the registers of AVX-512


def jobs(sample):
    return pytest.mark.parametrize("personality, standby", [
        pytest.param(name, standby, id=f"{name}-{'standby' if standby else 'alone'}",
                     marks=slow_unless(standby and name in sample))
        for name in PERSONALITIES for standby in (False, True)])


each_job = jobs(sample=("mlx5", "efa", "cxi"))


@pytest.fixture(scope="module")
def costs(job_on, program, efa_with_rdma):
    """costs("efa", True, SHORT) gives a row for each of those sizes."""

    @functools.cache
    def measure(personality, standby, sizes, **settings):
        return job_on(personality, 2, program("testsuite/fabrics/programs/costs.c"), *sizes, standby=standby,
                      **efa_with_rdma, **settings)

    def rows(personality, standby, sizes, **settings):
        job = measure(personality, standby, tuple(HUGE if sizes == HUGE else SHORT + MEDIUM + LONG),
                      **settings)
        assert (job.returncode, job.stderr) == (0, "")
        table = {row["size"]: row for row in map(json.loads, job.stdout.splitlines())}
        return [table[size] for size in sizes]

    return rows


@each_job
def test_a_short_message_is_one_packet_with_32_bytes_of_header(costs, personality, standby):
    for row in costs(personality, standby, SHORT):
        assert 1 <= row["messages"] <= 1 + SLACK, str(row)
        assert 1 <= row["crossings"] <= 1 + SLACK, str(row)
        assert row["size"] <= row["bytes"] <= row["size"] + 32 * (1 + SLACK), str(row)


@each_job
def test_a_short_message_is_copied_into_a_packet_and_out_of_it_and_no_more(costs, personality, standby):
    for row in costs(personality, standby, SHORT[1:]):
        assert 1 <= row["copies"] <= 2 + SLACK, str(row)


@each_job
def test_a_short_message_allocates_nothing(costs, personality, standby):
    for row in costs(personality, standby, SHORT):
        assert row["allocations"] < 0.25, str(row)  # a check of the paths may fall among the messages


def is_one_rendezvous(row):
    """A second rendezvous would add two crossings."""
    return row["copies"] * row["size"] <= SAVED_REGISTERS and row["crossings"] < RTS_READ_DATA + 1


@each_job
def test_a_medium_message_pays_for_copies_or_for_a_rendezvous_but_not_both(costs, personality, standby):
    for row in costs(personality, standby, MEDIUM):
        is_eager = row["copies"] <= 2 + SLACK and row["crossings"] <= 1 + SLACK
        assert is_eager or is_one_rendezvous(row), str(row)


@pytest.mark.parametrize("settings", [{}, {"FI_OFI_RXM_USE_SRX": "1"}], ids=["own-queues", "shared-queue"])
def test_up_to_128_kib_a_message_crosses_verbs_once_in_writes_which_ofi_rxm_does_not_copy(costs, settings):
    for row in costs("mlx5", True, [KiB, 8 * KiB, *MEDIUM], **settings):
        assert row["copies"] <= 2 + SLACK and row["crossings"] <= 1 + SLACK, str(row)
        assert row["writes"] >= max(row["size"] // (16 * KiB), 1), str(row)
        assert row["first_registrations"] == 0 and row["allocations"] < 1, str(row)


@each_job
def test_a_long_message_has_one_rendezvous_and_no_copy_or_allocation(costs, personality, standby):
    for row in costs(personality, standby, LONG):
        assert is_one_rendezvous(row) and row["allocations"] < 1, str(row)


@each_job
def test_a_buffer_is_registered_once_and_a_short_one_never(costs, personality, standby):
    for row in costs(personality, standby, SHORT + MEDIUM + LONG):
        assert row["first_registrations"] <= (0 if row["size"] in SHORT else 2), str(row)
        assert row["registrations"] == 0, str(row)


@jobs(sample=())
def test_a_huge_message_costs_no_more_than_a_long_one(costs, personality, standby):
    [row] = costs(personality, standby, HUGE)
    assert is_one_rendezvous(row) and row["allocations"] < 1, str(row)
    assert row["first_registrations"] <= 2 and row["registrations"] == 0, str(row)


@pytest.fixture(scope="module")
def check_resources(job_on, source, program, efa_with_rdma):
    """Runs the named cases of resources.c, or else all."""
    path = "testsuite/fabrics/programs/resources.c"

    def check(personality, *cases, **settings):
        job = job_on(personality, 2, program(path), *cases, **efa_with_rdma, **settings)
        assert_all_passed(job, "".join(f"CASE({case})\n" for case in cases) or (source / path).read_text())

    return check


@jobs(sample=("irdma", "efa", "cxi"))
def test_pinning_exposure_and_overlap(check_resources, personality, standby):
    # opx moves data only while both ends poll, so it has neither overlap nor windows on the card.
    for_opx = ["a_rank_pins_under_64_mib_at_its_start",
               "a_transfer_exposes_only_its_buffer_and_only_while_it_lasts"]
    check_resources(personality, *(for_opx if personality == "opx" else []), standby=standby)


def test_a_short_send_queue_wastes_few_writes_on_notices_that_it_refuses(check_resources):
    check_resources("mlx5", "a_full_send_queue_makes_no_message_travel_twice", FI_OFI_RXM_USE_SRX="1",
                    FI_OFI_RXM_MSG_TX_SIZE="9")
