"""Debian's and conda-forge's packages, which were built for MPICH, with answers that are known."""

import re
import shutil
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
BLACS_TESTERS = next(Path("/usr/lib").glob("*/scalapack/mpich-tests/BLACS"), None)

# In hartrees, for the geometry and the basis of water.nw.
ENERGY_OF_WATER = -76.01053861


@pytest.mark.skipif(not shutil.which("nwchem.mpich"), reason="nwchem-mpich is not installed")
@pytest.mark.parametrize("nodes, ranks", [(1, 2), (1, 4), (2, 2), (2, 4)])
def test_nwchem_finds_the_energy_of_water(lab, on_moor, nodes, ranks):
    shutil.copy(FOLDER / "water.nw", lab.work)
    job = on_moor(nodes, ranks, "nwchem.mpich", "water.nw")
    assert job.returncode == 0 and "moor:" not in job.stderr, job.stderr + job.stdout[-2000:]
    assert re.search(r"nproc += +(\d+)", job.stdout)[1] == str(ranks)
    energy = float(re.search(r"Total SCF energy = +(\S+)", job.stdout)[1])
    assert energy == pytest.approx(ENERGY_OF_WATER, abs=1e-7)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("script", ["petsc_poisson.py", "hdf5_columns.py"])
def test_a_python_program_that_checks_its_own_answer_passes(conda, publish, on_moor, script, nodes):
    job = on_moor(nodes, 4, conda / "bin/python", publish(FOLDER / script))
    assert (job.returncode, job.stderr) == (0, "")
    assert re.fullmatch(r"PASS Moor MPI .*\n", job.stdout)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("ranks", [3, 4])
def test_fenicsx_solves_a_poisson_problem_ten_times_running(conda, publish, on_moor, ranks, nodes):
    """It hangs, though not every time, unless a communicator's constructor waits for all ranks."""
    for _ in range(10):
        job = on_moor(nodes, ranks, conda / "bin/python", publish(FOLDER / "fenicsx_poisson.py"))
        assert (job.returncode, job.stderr) == (0, "")
        assert job.stdout.startswith(f"PASS {ranks} Moor MPI")


@pytest.mark.skipif(not BLACS_TESTERS, reason="scalapack-mpi-test is not installed")
@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("tester", ["xCbtest", "xFbtest"])
def test_the_blacs_testers_pass_up_to_the_abort_with_which_they_end(lab, on_moor, tester, nodes):
    for data in BLACS_TESTERS.glob("*.dat"):
        shutil.copy(data, lab.work)
    job = on_moor(nodes, 4, "env", "GFORTRAN_UNBUFFERED_PRECONNECTED=y", BLACS_TESTERS / tester)
    tallies = re.findall(r"TESTS; *(\d+) PASSED, *\d+ SKIPPED, *(\d+) FAILED", job.stdout)
    assert len(tallies) > 20 and all(int(passed) > 0 and failed == "0" for passed, failed in tallies)
    assert not re.search(r"^ *FAILED", job.stdout, re.M)
    assert job.stdout.rstrip().endswith("your BLACS_ABORT is incorrect.")
    assert job.returncode != 0 and re.search(r"^moor: .*MPI_Abort", job.stderr, re.M), job.stderr[-2000:]


@pytest.mark.parametrize("nodes", [1, 2])
def test_mpiexec_alone_puts_condas_python_on_moor(lab, conda, nodes):
    script = "from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1), MPI.Get_library_version()[:8])"
    job = lab.run("salloc", "-Q", f"-N{nodes}", "-n2", lab.installation / "bin/mpiexec", conda / "bin/python",
                  "-c", script, LD_LIBRARY_PATH="")
    assert (job.returncode, job.stdout, job.stderr) == (0, "2 Moor MPI\n" * 2, "")
