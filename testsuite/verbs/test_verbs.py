"""Jobs over verbs: the choice, transfers, and the MPI-level cases."""

import pytest

from case_files import assert_all_passed, network_jobs
from guests import VERBS
from networks import report

MiB = 1 << 20
# For an emulator, where each takes a millisecond.
TOO_MANY_MESSAGES = ("floods", "limits", "many_communicators")
NEED_FILE_LOCKS = ("files",)  # which the guests' shared folder lacks
NEED_ONE_CLOCK = ("constructors",)  # each guest has its own
WINDOWS = ("one_sided", "windows")  # also run without the card's RMA


@pytest.fixture(scope="module")
def transfer(binary):
    return binary("testsuite/verbs/programs/transfer.c")


def counted(guests, *command, **variables):
    """Runs a job that must be right and quiet, and gives the messages and the packets that n1 sent."""
    before = guests.counters("n1", "rdma_sends", "sent_pkts")
    job = guests.srun("-N2", *command, **variables)
    assert (job.returncode, job.stdout, job.stderr) == (0, "right\n" * 2, "")
    return [now - then for now, then in zip(guests.counters("n1", "rdma_sends", "sent_pkts"), before)]


def test_a_job_takes_verbs_with_no_tuning(shared_guests, transfer):
    job = shared_guests.srun("-N2", transfer, MiB, mpi="pmix", MOOR_EXPLAIN="json")
    explanation = report(job)
    assert (explanation["provider"], explanation["message"]) == ("verbs;ofi_rxm", "")
    assert [node["nics"][0]["device"] for node in explanation["nodes"]] == ["rxe0:1"] * 2
    assert job.stdout == "right\n" * 2


@pytest.mark.slow
def test_a_message_over_the_providers_limit_moves_by_rdma_in_pieces(guests, transfer):
    size = 17 * MiB  # the limit is 8 MiB, and a packet on the wire carries 4 KiB
    messages, packets = counted(guests, transfer, size)
    assert packets > size // 4096
    assert messages < size // 16384 // 4


@pytest.mark.slow
def test_a_send_buffer_that_cannot_be_registered_is_copied_through(guests, transfer):
    size = 9 * MiB + 8
    messages, _ = counted(guests, transfer, size, "secret")
    assert messages > size // 16384


def files_of_cases():
    for path, ranks, settings in network_jobs():
        if path.stem not in TOO_MANY_MESSAGES + NEED_FILE_LOCKS + NEED_ONE_CLOCK:
            yield pytest.param(path, ranks, settings, id=path.stem)
        if path.stem in WINDOWS:
            yield pytest.param(path, ranks, {**settings, "MOOR_PROVIDER_RMA": "off"},
                               id=f"{path.stem}-by-messages")
        if path.stem in ("busy_pairs", "point_to_point"):  # as in a job of more than 128 ranks
            yield pytest.param(path, ranks, {**settings, "FI_OFI_RXM_USE_SRX": "1"},
                               id=f"{path.stem}-shared-queue")


@pytest.mark.slow
@pytest.mark.parametrize("path, ranks, settings", files_of_cases())
def test_every_case_passes_over_verbs(shared_guests, source, binary, path, ranks, settings):
    job = shared_guests.srun("-N2", f"-n{ranks}", binary(path.relative_to(source)), **VERBS, **settings)
    assert_all_passed(job, path.read_text())
