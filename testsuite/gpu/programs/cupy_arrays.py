"""Passes CuPy's device arrays through mpi4py."""

import cupy
from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
for length in (3, 1 << 22):
    own = cupy.arange(length, dtype=cupy.float64) + world.rank
    theirs = cupy.empty_like(own)
    total = cupy.empty_like(own)
    cupy.cuda.get_current_stream().synchronize()
    world.Sendrecv(own, other, recvbuf=theirs, source=other)
    world.Allreduce(own, total)
    assert bool((theirs == cupy.arange(length) + other).all())
    assert bool((total == 2 * cupy.arange(length) + 1).all())
if world.rank == 0:
    print(MPI.Get_library_version().split()[0], "passed")
