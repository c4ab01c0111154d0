"""Binaries of other MPI libraries: they run on Moor or are stopped, and never run as many jobs of one."""

import shutil
import subprocess

import pytest

from lab import drop, the_message

# The lab's commands have Moor's libraries in their path, as they do with its module.
NO_MODULE = {"LD_LIBRARY_PATH": ""}


@pytest.fixture(scope="module")
def built(source, commons):
    """The program `hello`, as other libraries' wrappers link it."""
    if not (shutil.which("mpicc.mpich") and shutil.which("mpicc.openmpi")):
        pytest.skip("needs Debian's libmpich-dev and libopenmpi-dev")
    folder = commons / "foreign"
    (folder / "lib").mkdir(parents=True)

    def link(name, wrapper, *flags, path="testsuite/mpi/programs/hello.c"):
        subprocess.run([wrapper, source / path, "-o", folder / name, *flags], check=True)

    # As in a conda environment, where a run path of the old kind outranks LD_LIBRARY_PATH.
    mpich = subprocess.check_output(["cc", "-print-file-name=libmpich.so.12"], text=True).strip()
    (folder / "lib/libmpich.so.12").symlink_to(mpich)
    pin = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib"
    link("mpich", "mpicc.mpich")
    link("pinned", "mpicc.mpich", pin)
    link("open-mpi", "mpicc.openmpi")
    link("module.so", "mpicc.mpich", "-shared", "-fPIC", pin)
    link("interpreter", "cc", pin, "-ldl", path="testsuite/cluster/programs/interpreter.c")
    (folder / "script").write_text(f"#!/usr/bin/env -S interpreter {folder}/module.so\n")
    subprocess.run(["chmod", "-R", "a+rx", folder], check=True)
    return folder


@pytest.fixture
def mpiexec(installation):
    return installation / "bin/mpiexec"


def libraries(job):
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return sorted(line[:12] for line in job.stdout.splitlines() if " of 2: " in line)


def refusal(job):
    assert job.returncode != 0 and job.stdout == "", job.stdout
    assert "has loaded another MPI library" in the_message(job)
    return the_message(job)


ON_MOOR = ["0 of 2: Moor", "1 of 2: Moor"]


@pytest.mark.parametrize("command", ["mpich", "pinned", "interpreter {}/module.so", "script"])
def test_mpiexec_runs_a_program_for_mpich_on_moor(lab, mpiexec, built, command):
    job = lab.run(mpiexec, "-n", 2, *command.format(built).split(), PATH=f"{built}:/usr/bin:/bin",
                  **NO_MODULE)
    assert libraries(job) == ON_MOOR


def test_so_it_does_across_the_nodes_of_an_allocation(lab, mpiexec, built):
    assert libraries(lab.run("salloc", "-Q", "-N2", mpiexec, built / "pinned", **NO_MODULE)) == ON_MOOR


def test_programs_for_moor_and_for_no_mpi_keep_the_loaders_variables(lab, mpiexec, hello):
    show = 'echo "[$LD_PRELOAD$LD_LIBRARY_PATH]"'
    assert lab.run(mpiexec, "-n", 2, "sh", "-c", show, **NO_MODULE).stdout == "[]\n" * 2
    assert f"[{lab.installation}/lib]\n" in lab.run(mpiexec, "-n", 2, hello, f"run={show}").stdout


@pytest.mark.parametrize("launcher, plugin", [
    ("{} -n 2", None), ("salloc -Q -N2 {}", None),
    ("srun -Q --mpi=moor -N2", ""), ("srun -Q --mpi=moor -N2", None)])
@pytest.mark.parametrize("program, advice", [("pinned", "in place of PROGRAM"), ("open-mpi", "recompile")])
def test_another_library_behind_a_wrapper_ends_the_job(lab, mpiexec, built, launcher, plugin, program,
                                                       advice):
    lab.plugstack(plugin)
    wrapper = ["/usr/bin/python3", "-Sc", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    # Open MPI 5 runs alone once the agent has gone, and with no cgroups Slurm does not kill an orphan.
    if program == "open-mpi":
        wrapper += ["setpriv", "--pdeathsig=KILL"]
    assert advice in refusal(lab.run(*launcher.format(mpiexec).split(), *wrapper, built / program))


def test_another_library_is_stopped_where_the_hub_cannot_be_reached(lab, built):
    lab.plugstack("ports=15000-15009")
    drop(lab, "head", "tcp dport 15000-15009", verdict="reject")
    try:
        job = lab.srun("-N2", built / "pinned", mpi="moor", **NO_MODULE)
    finally:
        lab.admin("head", "nft flush ruleset")
    assert job.returncode != 0 and job.stdout == ""


def test_open_mpi_is_stopped_in_a_batch_script_too(lab, mpiexec, built):
    assert "rank " in refusal(lab.sbatch(f"{mpiexec} {built}/open-mpi", "-N1", "-n2"))


def test_the_advice_works_under_srun(lab, installation, built):
    job = lab.srun("-N2", installation / "bin/moorctl", "run", built / "pinned", mpi="moor", **NO_MODULE)
    assert libraries(job) == ON_MOOR


def test_a_step_that_is_not_moors_keeps_its_library(lab, built):
    job = lab.srun("-N1", "-n2", built / "mpich", mpi="pmi2", **NO_MODULE)
    assert libraries(job) == ["0 of 2: MPIC", "1 of 2: MPIC"]


def test_a_rank_may_run_a_program_of_any_library_alone(lab, mpiexec, hello, built):
    job = lab.run(mpiexec, "-n", 2, hello, f"run={built}/open-mpi; {built}/pinned")
    assert job.returncode == 0 and "0 of 1: Open MPI" in job.stdout and "0 of 1: MPICH" in job.stdout


def test_a_task_may_use_another_librarys_launcher(lab, mpiexec, built):
    script = f"[ $MOOR_RANK = 0 ] || mpiexec.hydra -n 2 {built}/pinned"
    assert libraries(lab.run(mpiexec, "-n", 2, "sh", "-c", script)) == ["0 of 2: MPIC", "1 of 2: MPIC"]


def test_a_caller_that_is_no_task_cannot_end_the_job(lab, mpiexec):
    script = 'echo cmd=initack pmiid=1 >/dev/tcp/${PMI_PORT/://} && sleep 0.2 && echo alive'
    job = lab.run(mpiexec, "-n", 2, "bash", "-c", script)
    assert (job.returncode, job.stdout, job.stderr) == (0, "alive\n" * 2, "")


def test_a_wrapper_that_removes_the_ticket_is_named(lab, mpiexec, hello):
    job = lab.run(mpiexec, "-n", 2, "env", "-u", "MOOR_RANK_TICKET", hello)
    assert job.returncode != 0 and job.stdout == "" and "has removed MOOR_RANK_TICKET" in job.stderr
