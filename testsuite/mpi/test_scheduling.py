"""What the library makes of a rank's CPUs, and that it leaves them alone."""

import os

import pytest


@pytest.fixture(scope="session")
def scheduling(program):
    return program("testsuite/mpi/programs/scheduling.c", "-rdynamic")


@pytest.fixture(scope="session")
def many_cpus(fabric_double):
    """The words that run a program as if on a machine with 4,096 possible CPUs, bound to one of them."""
    library = fabric_double("many_cpus.c", "many_cpus.so") / "many_cpus.so"
    options = os.environ.get("ASAN_OPTIONS", "")
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={options}:verify_asan_link_order=0"]


def cases_passed(job):
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout.count("ok ")


def test_ranks_that_share_two_cpus_yield_and_are_never_bound(mpiexec, scheduling):
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    assert cases_passed(mpiexec(8, "taskset", "--cpu-list", two, scheduling)) == 2


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_machine_with_thousands_of_cpus_yields_only_if_ranks_share_one(
        mpiexec, many_cpus, scheduling, ranks):
    assert cases_passed(mpiexec(ranks, *many_cpus, scheduling, "polling")) == 1


def test_ranks_take_turns_on_a_machine_with_thousands_of_cpus(mpiexec, many_cpus, program):
    oversubscribed = program("testsuite/mpi/programs/oversubscribed.c")
    assert cases_passed(mpiexec(4, *many_cpus, oversubscribed, "one_packet")) == 1


@pytest.mark.parametrize("settings", [{}, {"MOOR_BUSY_WAIT": "on"}])
def test_a_setting_keeps_ranks_from_sleeping(mpiexec, many_cpus, program, settings):
    sleeps = program("testsuite/mpi/programs/sleeps.c")
    assert cases_passed(mpiexec(2, *many_cpus, sleeps, "oversubscribed", **settings)) == 1


@pytest.mark.parametrize("transport", ["shm", "network"])
def test_a_progress_thread_that_can_be_woken_does_not_poll(mpiexec, program, transport):
    sleeps = program("testsuite/mpi/programs/sleeps.c")
    assert cases_passed(mpiexec(2, sleeps, "idle", transport=transport)) == 1
