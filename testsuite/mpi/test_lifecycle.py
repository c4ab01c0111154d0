"""How a job starts and ends, and what the user reads when MPI ends it."""

import os
import re

import pytest

MPI_ERR_COMM, MPI_ERR_RANK = 5, 6
MPI_ERR_OTHER = {"mpich": 15, "standard": 16}

on_both_transports = pytest.mark.parametrize("transport", ["shm", "network"])


@pytest.fixture
def run(program, mpiexec, abi):
    def run_scenario(ranks, scenario, **options):
        return mpiexec(ranks, program("testsuite/mpi/programs/lifecycle.c", abi=abi), scenario, **options)

    return run_scenario


def lines(job):
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout.splitlines()


@pytest.mark.parametrize("scenario, words", [
    ("before_init", "MPI_ERR_OTHER in MPI_Comm_size: MPI has not been initialized"),
    ("after_finalize", "MPI_ERR_OTHER in MPI_Barrier: MPI has been finalized"),
    ("world_without_init", "MPI_COMM_WORLD, which exists only between MPI_Init and"),
])
def test_a_call_outside_the_life_of_mpi_ends_the_job_and_says_why(run, abi, scenario, words):
    status = MPI_ERR_OTHER[abi] if "MPI_ERR_OTHER" in words else MPI_ERR_COMM
    job = run(2, scenario)
    assert (job.returncode, job.stdout) == (status, "")
    assert job.stderr.startswith("moor: ") and words in job.stderr


def test_the_initial_error_handler_can_be_chosen(run):
    job = run(1, "before_init", MOOR_INITIAL_ERRHANDLER=" MPI_ERRORS_RETURN")
    assert lines(job)[0] == "MPI_Comm_size: MPI has not been initialized"
    job = run(1, "states", MOOR_INITIAL_ERRHANDLER="ignore")
    assert job.returncode == 1 and "MOOR_INITIAL_ERRHANDLER=ignore names no error handler" in job.stderr


@on_both_transports
def test_a_fatal_error_ends_the_job_with_one_message_that_names_rank_call_and_argument(run, transport):
    job = run(3, "fatal_error", transport=transport)
    assert (job.returncode, job.stdout) == (MPI_ERR_RANK, "")
    assert re.fullmatch(r"moor: rank 1 on \S+ failed with MPI_ERR_RANK in MPI_Send: dest is 99, "
                        r"but the communicator has ranks 0 to 2\n", job.stderr)


def test_abort_ends_the_job_with_its_code(run):
    job = run(3, "abort_job")
    assert (job.returncode, job.stdout) == (42, "")
    assert re.fullmatch(r"moor: rank 1 on \S+ called MPI_Abort with code 42\n", job.stderr)


def test_finalize_first_deletes_comm_selfs_attributes_newest_first_with_mpi_still_working(run):
    assert lines(run(1, "states")) == ["initialized 0 finalized 0", "newer: initialized 1 finalized 0",
                                       "older: initialized 1 finalized 0", "initialized 1 finalized 1"]


@on_both_transports
def test_finalize_delivers_buffered_and_freed_sends(run, transport):
    assert lines(run(2, "late_receiver", transport=transport)) == ["7", "7"]


def test_an_exit_handler_that_was_registered_before_init_may_finalize(run):
    assert lines(run(2, "exit_handler")) == ["initialized 1 finalized 1"] * 2


@on_both_transports
def test_sessions_work_before_during_and_after_the_world(run, transport):
    found = lines(run(3, "sessions_around_the_world", transport=transport))
    assert sorted(found) == sorted(["first 3", "second 3", "during 3", "after 3"] * 3)


@on_both_transports
def test_threads_may_open_the_first_sessions_at_once(run, transport):
    found = lines(run(2, "sessions_in_threads", transport=transport))
    assert sorted(found) == ["main 2", "main 2", "other 2", "other 2"]


def test_ranks_may_differ_in_whether_a_session_is_open_when_they_finalize(run):
    assert lines(run(3, "one_session_outlasts_the_world")) == ["after 3"] * 3


def test_a_rank_that_fails_between_two_sessions_ends_the_job(run):
    job = run(2, "failure_between_sessions")
    assert job.returncode == 7 and "rank 1" in job.stderr
    assert "second" not in job.stdout


def test_an_exit_handler_that_was_registered_before_the_first_session_may_finalize_it(run):
    assert lines(run(2, "session_exit_handler")) == ["closed"] * 2


@pytest.mark.skipif("-fsanitize" in os.environ.get("TEST_CFLAGS", ""), reason="sanitizers take memory")
def test_a_rank_takes_less_than_five_mebibytes_after_init(run):
    sizes = [int(line.split()[1]) for line in lines(run(2, "footprint"))]
    assert len(sizes) == 2 and max(sizes) < 5 * 1024
