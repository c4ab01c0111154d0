#!/bin/bash
# sbatch mpich-binary.sbatch PROGRAM...: runs on Moor a program that was built for MPICH or Intel MPI.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=5
set -e

srun --mpi=pmix moorctl run "$@"
