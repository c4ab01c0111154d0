"""Fixtures for jobs with GPU buffers. They use the stand-in driver, or with TEST_GPU=real the machine's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpi.conftest import mpiexec  # noqa: F401

MIRROR = Path(__file__).resolve().parent / "mirror"


@pytest.fixture(scope="session")
def driver(stand_in):
    """The variables that give a job its libcuda.so.1."""
    if os.environ.get("TEST_GPU") == "real":
        return {}
    return {"LD_LIBRARY_PATH": ":".join(filter(None, [str(stand_in), os.environ.get("LD_LIBRARY_PATH")]))}


@pytest.fixture(scope="session")
def mirror(prefix, stand_in, tmp_path_factory):
    """The library that mirror/layer.c describes."""
    folder = tmp_path_factory.mktemp("mirror")
    with open(folder / "wrappers.c", "w") as wrappers:
        subprocess.run([sys.executable, "-B", MIRROR / "generate.py"], stdout=wrappers, check=True)
    warnings = [flag for flag in os.environ.get("TEST_CFLAGS", "").split() if flag.startswith("-W")]
    compiler = [prefix / "bin/mpicc", "-g", "-fPIC", "-pthread", *warnings, f"-I{MIRROR}"]
    subprocess.run([*compiler, "-c", "wrappers.c"], cwd=folder, check=True)
    subprocess.run([*compiler, "-O2", "-shared", *sorted(MIRROR.glob("*.c")), "wrappers.o",
                    "-o", "libmirror.so", f"-Wl,--version-script={MIRROR}/exports.map",
                    f"-L{stand_in}", "-l:libcuda.so.1"], cwd=folder, check=True)
    return folder / "libmirror.so"
