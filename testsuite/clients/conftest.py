"""Real applications, unmodified, on real Slurm. `contrib/test clients` installs them and runs this folder.

TEST_CONDA names the conda-forge environment that has MPICH 5 and the Python packages.
"""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "cluster"))

from cluster.conftest import commons, installation, lab, open_lab, publish, shared_lab  # noqa: E402, F401

# With no library path, only moorctl run or a run path can lead a program to Moor.
PLAIN = {"LD_LIBRARY_PATH": "", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(scope="session")
def conda(publish):  # noqa: F811
    if "TEST_CONDA" not in os.environ:
        pytest.skip("needs the environment that `contrib/test clients` installs")
    return publish(Path(os.environ["TEST_CONDA"]))


@pytest.fixture
def on_moor(lab):  # noqa: F811
    """on_moor(nodes, ranks, program, ...) runs a program through moorctl run, and gives the finished job."""

    def run(nodes, ranks, *command):
        tasks = f"--ntasks-per-node={ranks // nodes}" if ranks % nodes == 0 else f"-n{ranks}"
        return lab.srun(f"-N{nodes}", tasks, lab.installation / "bin/moorctl", "run", *command, timeout=600,
                        **PLAIN)

    return run


@pytest.fixture
def on_mpich(lab, conda):  # noqa: F811
    """on_mpich(ranks, program, ...) runs it on MPICH 5, on one node."""

    def run(ranks, *command):
        return lab.run(conda / "bin/mpiexec", "-launcher", "fork", "-n", ranks, *command, node="n1",
                       timeout=600, **{**PLAIN, "LD_LIBRARY_PATH": str(conda / "lib")})

    return run
