"""The thread that has the network's paths checked while the program computes."""

import pytest

LEVELS = {"single": "0", "funneled": "1", "multiple": "3"}


@pytest.fixture(scope="module")
def run(mpiexec, program):
    """Runs the cases whose names contain one of the words, and counts those that pass."""
    watch = program("testsuite/mpi/programs/watch.c")

    def count_passed(*words, level="single", transport="network", **settings):
        job = mpiexec(2, watch, *words, transport=transport, WATCH_LEVEL=LEVELS[level], **settings)
        assert (job.returncode, job.stderr) == (0, "")
        return job.stdout.count("ok ")

    return count_passed


@pytest.mark.parametrize("level", LEVELS)
def test_a_rank_with_a_network_is_watched_at_every_thread_level(run, level):
    assert run("only_a_job", "is_visited", "so_is_one", "a_signal", level=level) == 5


def test_a_kernel_without_membarrier_does_not_stop_the_watch(run):
    assert run("is_visited", "so_is_one", WATCH_NO_MEMBARRIER="1") == 3


def test_the_watch_outlasts_windows_children_and_sessions(run):
    assert run("with_a_window", "a_forked_child", "with_finalize") == 3


def test_a_job_without_a_network_has_no_thread(run):
    assert run("only_a_job", transport="shm") == 1
