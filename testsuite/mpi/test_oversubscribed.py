"""Ranks that take turns on a CPU or two, however many this machine has."""

import os

import pytest


@pytest.mark.parametrize("ranks, cpus", [(3, 1), (4, 1), (7, 2), (13, 2)])
def test_barriers_and_allreduces_go_through_the_first_rank(program, mpiexec, ranks, cpus):
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cpus]))
    parent = ["taskset", "--cpu-list", chosen, "sh", "-c", '"$0"; exit']
    job = mpiexec(ranks, *parent, program("testsuite/mpi/programs/oversubscribed.c"))
    assert (job.returncode, job.stderr, job.stdout.count("ok ")) == (0, "", 5)
