"""An abort with a code other than 0 never looks like success."""

import subprocess

import pytest


@pytest.mark.parametrize("code, status", [(0, 0), (256, 1), (-512, 1), (-2 ** 31, 1), (-1, 255), (259, 3)])
def test_an_abort_gives_the_low_byte_of_its_code_or_else_one(program, mpiexec, code, status):
    command = [program("testsuite/cluster/programs/hello.c"), "rank=0", f"abort={code}"]
    for job in mpiexec(2, *command), subprocess.run(command, env={}, capture_output=True, text=True):
        assert job.returncode == status and f"called MPI_Abort with code {code}\n" in job.stderr
