"""When mpiexec ends a job because it was told to, it says so, and blames no rank."""

import signal
import subprocess

import pytest


@pytest.mark.parametrize("ranks, number", [(1, signal.SIGTERM), (3, signal.SIGTERM), (3, signal.SIGHUP)])
@pytest.mark.parametrize("uses_mpi", [True, False])
def test_a_signal_to_mpiexec_blames_no_rank(prefix, program, tmp_path, ranks, number, uses_mpi):
    hello = program("testsuite/cluster/programs/hello.c")
    words = [hello, "rank=0", "until=never"] if uses_mpi else ["/bin/sh", "-c", "echo up; exec sleep 60"]
    with subprocess.Popen([prefix / "bin/mpiexec", "-n", str(ranks), "-timeout", "60", *words], cwd=tmp_path,
                          env={"PATH": "/usr/bin:/bin"}, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL), text=True) as job:
        assert all(job.stdout.readline() for _ in range(ranks))
        job.send_signal(number)
        errors = job.stderr.read()
    assert job.returncode == 128 + number and "rank" not in errors
    assert errors.startswith(f"moor: the job has been ended from outside, by signal {number:d} ")


def test_the_time_limit_of_mpiexec_blames_no_rank(program, mpiexec):
    job = mpiexec(2, program("testsuite/cluster/programs/hello.c"), "until=never", MPIEXEC_TIMEOUT="1")
    assert (job.returncode, job.stderr) == (
        124, "moor: the job has been ended at its limit of 1 s, which MPIEXEC_TIMEOUT or -timeout has set\n")
