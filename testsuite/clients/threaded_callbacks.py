"""Reduce with a Python operator and keep Python attributes in several threads at once, print PASS.

mpi4py holds the interpreter's lock in the calls that cannot wait, and its callbacks need that lock.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import MPI

THREADS, ROUNDS = 3, 100
world = MPI.COMM_WORLD
sys.setswitchinterval(1e-5)
deleted = []
finished = threading.Event()


def add(left, right, datatype):
    np.frombuffer(right, "i8")[:] += np.frombuffer(left, "i8")


op = MPI.Op.Create(add, commute=True)
key = MPI.Comm.Create_keyval(copy_fn=lambda comm, key, value: value + 1,
                             delete_fn=lambda comm, key, value: deleted.append(value))


def work(comm):
    comm.Set_attr(key, 0)
    for number in range(ROUNDS):
        own = np.full(8, number, "i8")
        sums = np.zeros((2, 8), "i8")
        copy = comm.Dup()
        request = copy.Iallreduce(own, sums[0], op)
        copy.Allreduce(own, sums[1], op)
        request.Wait()
        assert (sums == number * world.size).all() and copy.Get_attr(key) == 1
        copy.Free()
    comm.Free()


def stand_by():
    while not finished.wait(1e-4):
        for _ in range(100):
            assert world.Get_rank() < world.Get_size()


with ThreadPoolExecutor(THREADS + 1) as pool:
    bystander = pool.submit(stand_by)
    try:
        list(pool.map(work, [world.Dup() for _ in range(THREADS)]))
    finally:
        finished.set()
    bystander.result()
assert sorted(deleted) == [0] * THREADS + [1] * THREADS * ROUNDS
world.Barrier()
if world.rank == 0:
    print("PASS", MPI.Get_library_version().splitlines()[0])
