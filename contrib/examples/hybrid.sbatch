#!/bin/bash
# sbatch hybrid.sbatch PROGRAM...: ranks with threads, on InfiniBand or not at all.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --time=5
set -e

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --moor-iface='ib*' "$@"
