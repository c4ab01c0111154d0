"""The real psm3 provider, over sockets. TEST_PSM3 names a conda-forge environment with impi_rt, which has it.

Only that provider is taken from the package, as a plugin for the newer libfabric.
"""

import os
import shutil
from pathlib import Path

import pytest

from case_files import assert_all_passed
from lab import the_message
from rails import Mixed, damage


@pytest.fixture(scope="session")
def psm3(commons, installation, newer):
    """The variables that make a job use it."""
    if "TEST_PSM3" not in os.environ:
        pytest.skip("needs the environment that `contrib/test newer` installs")
    folder = commons / "psm3"
    folder.mkdir()
    folder.chmod(0o755)
    shutil.copy(Path(os.environ["TEST_PSM3"]) / "lib/libpsm3-fi.so", folder)
    return {"LD_LIBRARY_PATH": f"{installation}/lib:{newer}", "FI_PROVIDER_PATH": str(folder),
            "PSM3_HAL": "sockets", "MOOR_PROVIDER": "psm3", "MOOR_IFACE": "ib0"}


def test_psm3_uses_the_chosen_interface(lab, hello, psm3):
    before = lab.bytes_sent("n1", "eno2")
    job = lab.srun("-N2", hello, f"bytes={1 << 22}", **{**psm3, "MOOR_IFACE": "eno2", "MOOR_EXPLAIN": "1"})
    assert job.returncode == 0 and "provider psm3 on eno2, proved" in the_message(job)
    assert lab.bytes_sent("n1", "eno2") - before > 1 << 22


@pytest.mark.parametrize("name, settings", [
    ("point_to_point", {}), ("matching", {}), ("collectives", {}), ("one_sided", {}),
    ("one_sided", {"MOOR_PROVIDER_RMA": "on"})])
def test_every_case_passes_on_psm3(lab, source, binary, psm3, name, settings):
    path = f"testsuite/mpi/{name}.c"
    job = lab.srun("-N3", binary(path), timeout=180, **psm3, **settings)
    assert_all_passed(job, (source / path).read_text())


def test_spawned_ranks_talk_over_psm3(lab, binary, psm3):
    job = lab.srun("-N2", "-n2", "--overcommit", binary("testsuite/mpi/programs/spawn_merge.c"), 2, **psm3)
    assert (job.returncode, job.stderr) == (0, "")
    assert sorted(job.stdout.splitlines()) == [f"{rank} 4" for rank in range(4)]


def connect_jobs(lab, binary, psm3, port, *client_variables):
    program = binary("testsuite/cluster/programs/agreement.c")
    srun = ["srun", "--quiet", "--mpi=moor", "-n1", "--nodelist"]
    server = lab.start(*srun, "n1", program, "accept", port, 1, **psm3)
    client = lab.start(*srun, "n2", "env", *client_variables, program, "connect", port, **psm3)
    return lab.finish(server), lab.finish(client)


def test_separate_jobs_of_a_user_connect_over_psm3(lab, binary, psm3):
    for job in connect_jobs(lab, binary, psm3, "same"):
        assert (job.returncode, job.stderr) == (0, "")


def test_jobs_with_different_uuids_are_told_so(lab, binary, psm3):
    for job in connect_jobs(lab, binary, psm3, "other", "FI_PSM3_UUID=12345678-0000-0000-0000-000000000000"):
        assert job.returncode != 0 and "FI_PSM3_UUID is " in job.stderr, job.stderr


def test_a_job_on_psm3_moves_to_its_standby(new_lab, binary, psm3):
    lab = new_lab()
    variables = {**psm3, "MOOR_PROVIDER": "psm3,tcp", "MOOR_IFACE": "ib0,eno2", "MOOR_EXPLAIN": "1"}
    job = Mixed(lab, binary("testsuite/cluster/programs/mixed.c", "-O2"), patience=40, **variables)
    job.says("provider psm3 on ib0")
    job.goes_on()
    damage(lab, "unplugged", "n2", "ib0")
    job.says("traffic continues on eno2")
    job.goes_on()
    job.file("stop").touch()
    assert job.end().returncode == 0, job.errors
