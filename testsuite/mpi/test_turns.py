"""Ranks that take turns on a CPU, however many this machine has."""

import os

import pytest


@pytest.mark.parametrize("ranks", [3, 4, 7, 13])
def test_barriers_and_allreduces_go_through_the_first_rank(program, mpiexec, ranks):
    cpu = str(min(os.sched_getaffinity(0)))
    job = mpiexec(ranks, "taskset", "--cpu-list", cpu, program("testsuite/mpi/programs/turns.c"))
    assert (job.returncode, job.stderr, job.stdout.count("ok ")) == (0, "", 5)
