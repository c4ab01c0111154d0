"""ofi_rxd stops resending to a peer that has acknowledged nothing for about two minutes."""

import pytest


@pytest.mark.slow
def test_a_rank_may_compute_for_longer_than_the_provider_resends(program, mpiexec, fabric_double):
    hasty = fabric_double("hasty.c", "libhasty.so") / "libhasty.so"
    job = mpiexec(2, "env", f"LD_PRELOAD={hasty}", program("testsuite/mpi/programs/busy.c"), "30",
                  transport="rxd")
    assert (job.returncode, job.stdout, job.stderr) == (0, "1000 right\n", "")
