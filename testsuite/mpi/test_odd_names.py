"""Whatever bytes a user's text has, a report shows them as text, and they cannot forge a line."""

import json
import subprocess

import pytest

NAME = b"h\xc3\xa4lo\x1b[2J\nmoor: x\r\xc2\x9b\xe2\x80\xae\xff"
SHOWN = r"hälo\x1b[2J\nmoor: x\r\u009b\u202e\xff"


@pytest.fixture(scope="module")
def odd_names(program):
    return program("testsuite/mpi/programs/odd_names.c")


@pytest.mark.parametrize("scenario", ["datatype", "file", "error", "spawn"])
def test_an_error_shows_control_characters_as_escapes(mpiexec, odd_names, scenario):
    job = mpiexec(1, odd_names, scenario, NAME)
    assert job.returncode != 0 and SHOWN in job.stderr.splitlines()[0]


def test_mpiexec_shows_a_programs_name_with_escapes(mpiexec):
    assert f"cannot run {SHOWN} on " in mpiexec(1, NAME).stderr


def test_a_communicators_name_is_escaped_in_the_hang_report_and_the_status(prefix, odd_names):
    command = [prefix / "bin/mpiexec", "-n", "1", "-timeout", "60", odd_names, "communicator", NAME]
    with subprocess.Popen(command, env={"MOOR_STALL_REPORT": "1"}, stderr=subprocess.PIPE, text=True) as job:
        try:
            assert "every rank has been blocked" in job.stderr.readline()
            assert job.stderr.readline().endswith(f", on {SHOWN}\n")
            status = [prefix / "bin/moorctl", "status", f"--pid={job.pid}"]
            assert f", on {SHOWN}\n" in subprocess.check_output(status, text=True)
            report = json.loads(subprocess.check_output([*status, "--json"], encoding="ascii"))
            assert report["ranks"][0]["pending"][0]["communicator"] == NAME.decode(errors="replace")
        finally:
            job.terminate()
