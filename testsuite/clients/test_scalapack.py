"""Debian's ScaLAPACK testers, which were built for MPICH, with their own input files.

The condition estimates of LU and LLT are left out: up to ScaLAPACK 2.2.2, p?lacon branches on an
uninitialized EST, so ranks can part ways and deadlock on any MPI.
"""

import re
from pathlib import Path

import pytest

TESTERS = next(Path("/usr/lib").glob("*/scalapack/mpich-tests"), None)
INPUTS = Path("/usr/share/scalapack")

pytestmark = pytest.mark.skipif(not TESTERS, reason="scalapack-mpi-test is not installed")


def output_of(lab, tester, input_file, nodes):
    problems = (INPUTS / input_file).read_text()
    (lab.work / input_file).write_text(re.sub(r"^T(?=.*Cond\. Est\.)", "F", problems, flags=re.M))
    job = lab.srun(f"-N{nodes}", f"--ntasks-per-node={4 // nodes}", TESTERS / tester, timeout=600,
                   OPENBLAS_NUM_THREADS="1")
    assert job.returncode == 0 and "moor:" not in job.stderr, job.stderr
    return job.stdout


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
    ("xzevc", "EVC.dat"),
])
def test_no_residual_check_fails(lab, tester, input_file, nodes):
    output = output_of(lab, tester, input_file, nodes)
    verdicts = {verdict: int(count)
                for count, verdict in re.findall(r"(\d+) tests completed and (passed|failed)", output)}
    assert verdicts["passed"] > 0 and verdicts["failed"] == 0, output


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("tester", ["xdsyevr", "xzheevr"])
def test_the_mrrr_solvers_have_small_residuals_and_no_complaint(lab, tester, nodes):
    """Their verdicts are no guide. They compare the uninitialized VL and VU with copies of themselves, and
    so call a case failed whenever a rank's stack happens to hold a NaN there."""
    output = output_of(lab, tester, "SEPR.dat", nodes)
    table, count = re.search(r"('TEST 1 .*)'End of tests'.*Finished +(\d+)", output, re.S).groups()
    rows = [line.split() for line in table.splitlines()
            if not re.match(r"'TEST |IL, IU, VL or VU altered|\s*$", line)]
    assert len(rows) == int(count) > 0, table
    least_threshold = 20  # of those in the input file
    for row in rows:
        assert row[10] in ("PASSED", "FAILED"), row
        assert row[10] == "PASSED" or all(float(residual) < least_threshold for residual in row[8:10]), row
