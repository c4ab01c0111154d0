"""Nodes that cannot lock memory, have no address on the fabric, or do not let the user open the device."""

import json

import pytest

from guests import VERBS
from lab import places, the_message

pytestmark = pytest.mark.slow

KiB, MiB = 1 << 10, 1 << 20
LARGE = "bytes=3000000"


def locking(soft, hard, only_on="n[12]"):
    """A wrapper for a task."""
    lower = f"prlimit --pid $$ --memlock={soft}:{hard}"
    return "sh", "-c", f'case $SLURMD_NODENAME in {only_on}) {lower};; esac; exec "$@"', "wrapper"


def warning_of(job):
    """The one message of a job that must have run to its end, over TCP."""
    assert (job.returncode, len(job.stdout.splitlines())) == (0, 2), job.stderr
    assert the_message(job).startswith("moor: falling back to net on ")
    return the_message(job)


def doctors_faults(guests, *wrapper):
    moorctl = guests.installation / "bin/moorctl"
    job = guests.srun("-N2", *wrapper, moorctl, "doctor", "--json", "--timeout=30")
    findings = json.loads(job.stdout)["findings"]
    faults = [(finding["nodes"], finding["seen"]) for finding in findings if finding["severity"] == "fault"]
    assert job.returncode == (1 if faults else 0), job.stderr
    return faults


@pytest.mark.parametrize("soft, hard", [(64 * KiB, 8 * MiB), (64 * KiB, 64 * MiB)])
def test_the_soft_limit_is_raised_and_the_pools_shrink_to_the_hard_one(guests, hello, soft, hard):
    assert places(guests.srun("-N2", *locking(soft, hard), hello, LARGE, **VERBS)) == ["n1", "n2"]


@pytest.mark.parametrize("limit, shown", [(64 * KiB, "64 KiB"), (4 * MiB, "4 MiB")], ids=["tiny", "near"])
def test_a_hard_limit_that_is_too_low_is_named_with_the_need_and_the_fix(guests, hello, limit, shown):
    job = guests.srun("-N2", *locking(limit, limit, "n2"), hello, **VERBS)
    assert (job.returncode != 0, job.stdout) == (True, "")
    for part in (f"a rank on n2 may lock only {shown} of memory, and needs 6 MiB", "LimitMEMLOCK=infinity",
                 "PropagateResourceLimitsExcept=MEMLOCK"):
        assert part in the_message(job)


def test_limits_that_call_for_different_buffers_are_named_with_a_way_round(guests, hello):
    wrapper = locking(8 * MiB, 8 * MiB, "n2")
    message = warning_of(guests.srun("-N2", *wrapper, hello))
    assert "a rank on n2 may lock only 8 MiB of memory, and needs 64 MiB" in message
    assert "FI_OFI_RXM_BUFFER_SIZE=2048" in message
    job = guests.srun("-N2", *wrapper, hello, LARGE, FI_OFI_RXM_BUFFER_SIZE="2048", **VERBS)
    assert places(job) == ["n1", "n2"]


@pytest.mark.parametrize("damage, words", [
    ("ip address flush dev ib0", "ib0 (rxe0:1) has no IP address on {}"),
    ("chmod 600 /dev/infiniband/uverbs*", "this user cannot open /dev/infiniband/uverbs0 on {}"),
    ("chmod 600 /dev/infiniband/rdma_cm", "this user cannot open /dev/infiniband/rdma_cm on {}"),
], ids=["address", "uverbs", "rdma_cm"])
def test_a_job_never_slips_to_tcp_in_silence(fragile_guests, hello, damage, words):
    fragile_guests.admin("n2", damage)
    assert words.format("n2") in warning_of(fragile_guests.srun("-N2", hello))
    verdict = fragile_guests.run(fragile_guests.installation / "bin/moorctl", "doctor", "--brief", node="n2")
    assert verdict.returncode == 1 and verdict.stdout.startswith("1 fault on n2: " + words.format("the node"))


def test_doctor_finds_nothing_in_healthy_guests_and_names_a_low_limit(guests):
    assert doctors_faults(guests) == []
    assert doctors_faults(guests, *locking(64 * KiB, 64 * KiB, "n2")) == [
        (["n2"], "a rank may lock only 64 KiB of memory, and needs 6 MiB")]
