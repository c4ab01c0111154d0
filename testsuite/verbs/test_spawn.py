"""Spawn, merge, broadcast and finalize at once, on a provider whose addresses are opaque."""

import pytest


@pytest.mark.slow
def test_every_child_gets_the_broadcast(guests, binary):
    program = binary("testsuite/mpi/programs/spawn_merge.c")
    for _ in range(3):
        job = guests.srun("-N2", "-n2", "--overcommit", program, 2, MOOR_PROVIDER="verbs;ofi_rxd")
        assert job.returncode == 0, job.stderr
        assert sorted(job.stdout.splitlines()) == [f"{rank} 4" for rank in range(4)]
