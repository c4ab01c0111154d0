"""Fixtures for jobs with GPU buffers. They use the stand-in driver, or with TEST_GPU=real the machine's."""

import os

import pytest

from mpi.conftest import mpiexec  # noqa: F401


@pytest.fixture(scope="session")
def driver(stand_in):
    """The variables that give a job its libcuda.so.1."""
    if os.environ.get("TEST_GPU") == "real":
        return {}
    return {"LD_LIBRARY_PATH": ":".join(filter(None, [str(stand_in), os.environ.get("LD_LIBRARY_PATH")]))}
