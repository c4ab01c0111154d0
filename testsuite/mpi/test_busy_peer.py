"""ofi_rxd gives up on a peer that has acknowledged nothing for two minutes."""

import pytest


@pytest.mark.slow
def test_a_rank_may_compute_for_longer_than_the_provider_resends(program, mpiexec):
    transfer = program("testsuite/mpi/programs/transfer.c")
    job = mpiexec(2, transfer, "8", "busy=180", transport="rxd", timeout=300)
    assert (job.returncode, job.stdout, job.stderr) == (0, "right\n" * 2, "")
