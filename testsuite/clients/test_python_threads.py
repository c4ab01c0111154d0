"""conda-forge's mpi4py, whose callbacks take the interpreter's lock."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("nodes", [1, 2])
def test_python_callbacks_run_beside_other_threads_calls(conda, publish, on_moor, nodes):
    script = publish(Path(__file__).resolve().parent / "threaded_callbacks.py")
    job = on_moor(nodes, 2, conda / "bin/python", script)
    assert (job.returncode, job.stderr) == (0, "")
    assert re.fullmatch(r"PASS Moor MPI .*\n", job.stdout)
