"""A rank that has finalized its sessions may end in any way, even as the last on its node."""

import pytest

from lab import the_message


@pytest.fixture
def run(lab, binary):
    def run_scene(launch, *words):
        command = [binary("testsuite/mpi/programs/session_exit.c"), *words]
        if launch == "mpiexec":
            return lab.run("salloc", "--quiet", "-N3", lab.installation / "bin/mpiexec", *command)
        if launch.endswith("alone"):
            lab.plugstack(None)
        return lab.srun("-N3", *command, mpi=launch.split()[0])

    return run_scene


@pytest.mark.parametrize("launch, scene, how, status", [
    ("pmix", "others_go_on", "exit", 3), ("pmix alone", "last_words", "_exit", 0),
    *(pytest.param(*case, marks=pytest.mark.slow) for case in [
        ("moor", "last_words", "_exit", 4), ("moor alone", "others_finalize", "_exit", 0),
        ("pmi2 alone", "twice", "exit", 3), ("mpiexec", "others_go_on", "_exit", 3),
        ("pmix", "others_stay_open", "_exit", 0), ("pmix", "after_the_world", "exit", 3)])])
def test_the_others_finish_and_its_status_is_the_steps(run, launch, scene, how, status):
    job = run(launch, scene, how, status)
    assert (job.returncode, job.stdout) == (status, "finished\n" * 2) and "moor:" not in job.stderr


@pytest.mark.parametrize("launch", ["moor", pytest.param("pmix alone", marks=pytest.mark.slow)])
def test_the_step_is_ended_if_the_others_wait_for_it(run, launch):
    job = run(launch, "is_needed", "exit", 3)
    assert (job.returncode, job.stdout) == (3, "") and "other ranks still wait for it" in the_message(job)
