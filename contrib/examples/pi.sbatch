#!/bin/bash
# Builds pi.c, and runs it on two nodes. The explanation of the network goes to the job's errors.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=5
set -e

mpicc -O2 pi.c -o pi
srun --mpi=pmix --moor-explain ./pi
