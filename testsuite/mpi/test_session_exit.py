"""A rank that has finalized its sessions may end in any way. programs/session_exit.c has the scenes."""

import pytest

FINISHED = "finished\n" * 2


@pytest.fixture
def binary(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return program("testsuite/mpi/programs/session_exit.c")


@pytest.mark.parametrize("scene, how, status, transport", [
    ("once", "exit", 3, "shm"), ("once", "_exit", 0, "network"), ("twice", "_exit", 4, "shm"),
    ("after_the_world", "exit", 3, "network"), ("across_the_world", "_exit", 0, "shm"),
    ("others_finalize", "exit", 3, "network"), ("others_go_on", "_exit", 0, "network"),
    ("others_stay_open", "_exit", 0, "network"), ("last_words", "_exit", 0, "network"),
    ("others_have_two", "_exit", 0, "network"), ("overtaken", "_exit", 0, "network"),
    *(pytest.param(scene, "_exit", 5, transport, marks=pytest.mark.slow)
      for scene in ("twice", "after_the_world", "others_go_on", "others_stay_open", "last_words")
      for transport in ("shm", "rxm", "rxd"))])
def test_the_others_finish_and_its_status_is_the_jobs(mpiexec, binary, scene, how, status, transport):
    job = mpiexec(3, binary, scene, how, str(status), transport=transport)
    assert (job.returncode, job.stdout, job.stderr) == (status, FINISHED, "")


def test_all_ranks_may_end_at_once_with_no_fence(mpiexec, binary):
    job = mpiexec(5, binary, "all_at_once", "_exit", "0", transport="network")
    assert (job.returncode, job.stderr) == (0, "")


def test_the_others_finish_if_it_is_killed(mpiexec, binary):
    job = mpiexec(3, binary, "others_go_on", "signal", "137")
    assert (job.returncode, job.stdout) == (137, FINISHED)
    assert job.stderr.startswith("moor: rank 2 was killed by signal 9")


@pytest.mark.parametrize("how, status, transport", [("exit", 3, "network"), ("_exit", 0, "shm")])
def test_the_job_is_ended_if_the_others_wait_for_it(mpiexec, binary, how, status, transport):
    job = mpiexec(3, binary, "is_needed", how, str(status), transport=transport)
    assert (job.returncode, job.stdout) == (status or 1, "")
    assert job.stderr.startswith("moor: rank 2 on ") and "other ranks still wait for it" in job.stderr


def test_a_rank_that_has_opened_another_session_must_finalize_that_too(mpiexec, binary):
    job = mpiexec(3, binary, "is_in_second_session", "_exit", "0")
    assert (job.returncode, job.stdout) == (1, "")
    assert job.stderr.startswith("moor: rank 2 on ") and "without calling MPI_Finalize" in job.stderr


def test_its_next_program_waits_until_the_others_have_finished_this_one(mpiexec, binary):
    job = mpiexec(3, "sh", "-c", '"$0" in_haste _exit 0 && "$0" in_haste _exit 0', binary)
    assert (job.returncode, job.stdout, job.stderr) == (0, FINISHED * 2, "")
