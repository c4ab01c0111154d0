"""Debian's ScaLAPACK testers, which were built for MPICH, with their own input files.

xcheevr and xzheevr are left out. They compare two uninitialized numbers with copies of themselves, and so
fail whenever the stack happens to hold a NaN there. So are the condition estimates of LU and LLT: up to
ScaLAPACK 2.2.2, p?lacon branches on an uninitialized EST, so ranks can part ways and deadlock on any MPI.
"""

import re
from pathlib import Path

import pytest

TESTERS = next(Path("/usr/lib").glob("*/scalapack/mpich-tests"), None)
INPUTS = Path("/usr/share/scalapack")

pytestmark = pytest.mark.skipif(not TESTERS, reason="scalapack-mpi-test is not installed")


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("tester, input_file", [
    ("xdlu", "LU.dat"),
    ("xzlu", "LU.dat"),
    ("xdqr", "QR.dat"),
    ("xdllt", "LLT.dat"),
    ("xdnep", "NEP.dat"),
    ("xdsep", "SEP.dat"),
    ("xzsep", "SEP.dat"),
    ("xdgsep", "SEP.dat"),
    ("xdsyevr", "SEPR.dat"),
    ("xzevc", "EVC.dat"),
])
def test_no_residual_check_fails(lab, tester, input_file, nodes):
    problems = (INPUTS / input_file).read_text()
    (lab.work / input_file).write_text(re.sub(r"^T(?=.*Cond\. Est\.)", "F", problems, flags=re.M))
    job = lab.srun(f"-N{nodes}", f"--ntasks-per-node={4 // nodes}", TESTERS / tester, timeout=600,
                   OPENBLAS_NUM_THREADS="1")
    assert job.returncode == 0 and "moor:" not in job.stderr, job.stderr
    verdicts = {verdict: int(count)
                for count, verdict in re.findall(r"(\d+) tests completed and (passed|failed)", job.stdout)}
    assert verdicts["passed"] > 0 and verdicts["failed"] == 0, job.stdout[-2000:]
