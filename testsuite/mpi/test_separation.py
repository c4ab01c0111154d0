"""What keeps one process's messages and memory from another's reach."""

from concurrent.futures import ThreadPoolExecutor

import pytest


def test_successive_programs_of_one_launch_make_different_contexts(program, mpiexec, tmp_path):
    binary, port = program("testsuite/mpi/programs/successive.c"), tmp_path / "port"
    with ThreadPoolExecutor() as pool:
        server = pool.submit(mpiexec, 1, binary, "serve", port, MOOR_IFACE="lo")
        clients = mpiexec(2, "sh", "-ec", '"$0" call "$1" 1; "$0" call "$1" 0', binary, port, MOOR_IFACE="lo")
    assert (clients.returncode, clients.stderr) == (0, "")
    assert server.result().stdout.splitlines() == ["client 1 sent 0", "client 0 sent 1"]


@pytest.mark.parametrize("second, accesses", [("on", 2), ("off", 0)])
def test_a_rank_that_has_turned_the_providers_rma_off_exposes_no_memory(program, mpiexec, second, accesses):
    binary = program("testsuite/mpi/programs/exposure.c")
    job = mpiexec(1, binary, ":", "-n", "1", "-env", "MOOR_PROVIDER_RMA", second, binary, transport="rma")
    assert (job.returncode, job.stderr) == (0, "")
    assert sorted(job.stdout.splitlines()) == [f"rank 0 got 1 and made {accesses}",
                                               f"rank 1 got 0 and made {accesses}"]
