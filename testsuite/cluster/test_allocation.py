"""Whose Slurm variables a process has, and what a rank is told of its place."""

import pytest

from lab import eventually, places


@pytest.fixture
def mpiexec(installation):
    return installation / "bin/mpiexec"


def rows(job):
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return sorted(job.stdout.splitlines())


def echo(words):
    return "sh", "-c", f"echo $(hostname) {words}"


@pytest.mark.parametrize("plugin, submitter", [
    ("", "srun --mpi=pmix -n2"),
    (None, "srun --mpi=pmix -n2"),
    (None, "srun --mpi=pmi2 -n2"),
    (None, "srun --mpi=moor -n2"),
    (None, "srun --mpi=none -N2 -w n1,n2"),  # its first task has all that a batch script has
    (None, "{} -n 2"),
])
def test_a_job_that_a_task_submits_is_no_part_of_that_task(lab, mpiexec, hello, plugin, submitter):
    lab.plugstack(plugin)
    log, over = lab.work / "submitted.log", lab.work / "submitted.over"
    over.unlink(missing_ok=True)
    (lab.work / "submitted").write_text(f"#!/bin/sh\n{mpiexec} {hello}; {hello}; touch {over}\n")
    submit = f"[ ${{MOOR_RANK:-$SLURM_PROCID}} = 1 ] || sbatch -Q -N2 -n2 -w n1,n2 -o {log} submitted"
    assert lab.run(*submitter.format(mpiexec).split(), "sh", "-c", submit).returncode == 0
    assert eventually(over.exists, 60), log.read_text()
    assert sorted(line.split()[:3] for line in log.read_text().splitlines()) == [
        ["0", "1", "n1"], ["0", "2", "n1"], ["1", "2", "n2"]]


def test_an_allocation_that_a_task_makes_is_used_whole(lab, mpiexec, hello):
    script = f"[ $SLURM_PROCID = 1 ] || salloc -Q -N2 -n2 -w n1,n2 {mpiexec} {hello}"
    assert places(lab.srun("-n2", "-w", "n3", "sh", "-c", script)) == ["n1", "n2"]


@pytest.mark.parametrize("plugin", ["", None])
def test_a_step_that_a_rank_starts_is_a_job_of_its_own(lab, mpiexec, hello, plugin):
    lab.plugstack(plugin)
    job = lab.sbatch(f"{mpiexec} -n 1 srun --mpi={lab.mpi} -n2 {hello}", "-N2", "-w", "n1,n2")
    assert places(job) == ["n1", "n2"]


def test_mpiexec_uses_every_component_of_a_heterogeneous_job(lab, mpiexec, hello):
    components = ["-n1", "-w", "n1", ":", "-N2", "--ntasks-per-node=2", "-c2", "-w", "n2,n3"]
    assert places(lab.run("salloc", "-Q", *components, mpiexec, hello)) == ["n1", "n2", "n2", "n3", "n3"]


def test_under_mpiexec_all_the_names_for_a_ranks_place_agree(lab, mpiexec):
    names = ("$MOOR_RANK$PMI_RANK$SLURM_PROCID $MOOR_RANK_COUNT$PMI_SIZE$SLURM_NTASKS "
             "$MOOR_LOCAL_RANK$MPI_LOCALRANKID$SLURM_LOCALID $MOOR_LOCAL_COUNT$MPI_LOCALNRANKS")
    job = lab.sbatch(f"{mpiexec} -n 3 -map-by node sh -c 'echo $(hostname) {names}'\n"
                     f"{mpiexec} -n 2 sh -c 'echo here {names}'", "-N2", "--ntasks-per-node=2", "-w", "n1,n2")
    assert rows(job) == ["here 000 222 000 22", "here 111 222 111 22",
                         "n1 000 333 000 22", "n1 222 333 111 22", "n2 111 333 000 11"]


@pytest.mark.parametrize("plugin, mpi", [("", "none"), (None, "moor")])
def test_under_srun_either_plugin_gives_the_local_rank(lab, plugin, mpi):
    lab.plugstack(plugin)
    job = lab.srun("-N2", "-n3", "-w", "n1,n2", *echo("$MOOR_LOCAL_RANK $MOOR_LOCAL_COUNT"), mpi=mpi)
    assert rows(job) == ["n1 0 2", "n1 1 2", "n2 0 1"]


def test_however_the_job_asked_for_gpus_each_rank_sees_all_of_its_nodes_gpus(new_lab, mpiexec):
    lab = new_lab(gpus=4)
    show = echo("$MOOR_LOCAL_RANK $CUDA_VISIBLE_DEVICES")
    even = lab.run("salloc", "-Q", "-N2", "--ntasks-per-node=2", "--gpus-per-task=1", mpiexec, *show)
    assert rows(even) == ["n1 0 0,1", "n1 1 0,1", "n2 0 0,1", "n2 1 0,1"]
    uneven = lab.run("salloc", "-Q", "-N2", "-n5", "--gpus-per-task=1", mpiexec, *show)
    assert rows(uneven) == [*(f"n1 {rank} 0,1,2,3" for rank in range(4)), "n2 0 0"]

    # Slurm deals these out as it likes, so only the number is known.
    for request, total in ("--gpus=3", 3), ("--gpus=6", 6), ("--ntasks-per-gpu=1", 4):
        job = lab.run("salloc", "-Q", "-N2", "-n4", request, mpiexec, *show)
        seen = {(node, gpu) for node, _, gpus in map(str.split, rows(job)) for gpu in gpus.split(",")}
        assert len(seen) == total, request
