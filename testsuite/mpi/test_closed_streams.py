"""No descriptor of Moor's or of its libraries takes the number of a standard stream that has been closed."""

import subprocess

import pytest


@pytest.fixture(scope="module")
def closed_streams(program):
    return program("testsuite/mpi/programs/closed_streams.c")


@pytest.mark.parametrize("transport", ["shm", "network", "rxm"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_rank_may_close_its_standard_streams(mpiexec, closed_streams, tmp_path, transport, when):
    job = mpiexec(3, "-wdir", tmp_path, closed_streams, when, transport=transport)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize("settings", [{}, {"MOOR_SHM": "off", "MOOR_IFACE": "lo"}])
def test_a_program_with_no_launcher_may_close_its_standard_streams(closed_streams, tmp_path, settings):
    assert subprocess.run([closed_streams, "before"], env=settings, cwd=tmp_path, timeout=60).returncode == 0


def test_moorctl_says_that_its_output_is_closed(prefix):
    command = ["sh", "-c", 'exec "$0" explain --iface=lo <&- >&-', prefix / "bin/moorctl"]
    result = subprocess.run(command, env={"MOOR_SHM": "off"}, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "cannot write the output" in result.stderr
