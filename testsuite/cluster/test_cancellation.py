"""A job that is ended from outside blames no rank, and a rank that is killed alone is named."""

import re

import pytest

from lab import await_hello_lines, the_message

SRUN = ["srun", "--quiet", "-N2", "--ntasks-per-node=2"]


def start(lab, hello, launcher):
    mpiexec = ["salloc", "--quiet", "-N2", "--ntasks-per-node=2", lab.installation / "bin/mpiexec"]
    process = lab.start(*(mpiexec if launcher == "mpiexec" else [*SRUN, *launcher.split()]), hello,
                        "until=never")
    await_hello_lines(process, 4)
    return process, lab.run("squeue", "--noheader", "--format=%A").stdout.strip()


def check_nobody_is_blamed(job):
    assert job.returncode != 0
    assert the_message(job).startswith("moor: the job has been ended from outside"), job.stderr


@pytest.mark.parametrize("launcher", ["--mpi=pmix", "--mpi=moor", "mpiexec"])
@pytest.mark.parametrize("step", ["", ".0"])
def test_a_cancelled_job_or_step_blames_nobody(lab, hello, launcher, step):
    process, job_id = start(lab, hello, launcher)
    lab.run("scancel", job_id + step)
    check_nobody_is_blamed(lab.finish(process))


@pytest.mark.parametrize("launcher, pattern", [("--mpi=pmix", "^srun"), ("--mpi=moor", "^srun"),
                                               ("mpiexec", "^[^ ]*mpiexec /")])
def test_terminating_the_launcher_blames_nobody(lab, hello, launcher, pattern):
    process, _ = start(lab, hello, launcher)
    lab.kill(pattern, "head", "TERM")
    check_nobody_is_blamed(lab.finish(process))


def test_ranks_that_exit_when_their_allocation_is_cancelled_are_not_blamed(lab, hello):
    wrapper = f"trap 'exit 3' TERM; (trap '' TERM; exec {hello} until=never) & wait"
    process = lab.start("salloc", "--quiet", "-N2", lab.installation / "bin/mpiexec", "sh", "-c", wrapper)
    await_hello_lines(process, 2)
    lab.cancel_jobs()
    check_nobody_is_blamed(lab.finish(process))


def test_with_no_spank_plugin_a_cancelled_job_blames_nobody(lab, hello):
    lab.plugstack(None)
    process, job_id = start(lab, hello, "--mpi=moor")
    lab.run("scancel", job_id)
    assert not re.search(r"rank \d", lab.finish(process).stderr)


@pytest.mark.slow
def test_slurms_time_limit_blames_nobody(lab, hello):
    process, _ = start(lab, hello, f"--mpi={lab.mpi} --time=1")
    check_nobody_is_blamed(lab.finish(process, timeout=150))


@pytest.mark.parametrize("number, options", [(15, []), (9, ["--kill-on-bad-exit"])])
def test_a_rank_that_alone_is_killed_is_named(lab, hello, number, options):
    job = lab.run(*SRUN, f"--mpi={lab.mpi}", *options, hello, "rank=3", f"signal={number}")
    assert re.match(f"moor: rank 3 on n2 was killed by signal {number} ", the_message(job))
