"""Runs commands on the cluster that `run` stages. The tests skip where a user cannot make namespaces."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu.conftest import driver  # noqa: F401

RUN = Path(__file__).resolve().parent / "run"


@pytest.fixture(scope="session")
def on_cluster():
    """on_cluster("efa", "command", "argument", NAME="value") gives the finished process."""
    trial = subprocess.run("unshare --user --map-root-user --net ip link add type veth".split(),
                           capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"cannot make a network namespace with a veth pair: {trial.stderr.strip()}")

    def run(personality, *command, timeout=180, **settings):
        if settings.get("STRICT_GPUS") == "on" and not os.path.isdir("/proc/driver"):
            pytest.skip("this kernel has no /proc/driver to mount on")
        inherited = {name: value for name, value in os.environ.items()
                     if not name.startswith(("MOOR_", "FI_", "SLURM_", "PMI", "STRICT_", "TEST_SLOW"))}
        launch = [RUN, personality, "timeout", "--kill-after=5", str(timeout)]
        return subprocess.run([*launch, *map(str, command)], env={**inherited, **settings},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def libfabric_version():
    query = "import ctypes; print(ctypes.CDLL('libfabric.so.1').fi_version())"
    return divmod(int(subprocess.check_output([sys.executable, "-c", query])), 1 << 16)


@pytest.fixture(scope="session")
def efa_with_rdma(libfabric_version):
    """What a user of efa must set for the card's RDMA: nothing, unless libfabric is older than 1.18."""
    return {} if libfabric_version >= (1, 18) else {"FI_EFA_USE_DEVICE_RDMA": "1"}


@pytest.fixture(scope="session")
def job_on(on_cluster, prefix):
    """job_on("efa", 2, binary, standby=False) runs a job whose ranks alternate between the two nodes.

    A job that does not take the fabric fails, or with a standby says so on standard error.
    """

    def run(personality, ranks, *command, standby=True, **settings):
        return on_cluster(personality, prefix / "bin/mpiexec", "-hosts", "n1,n2", "-n", ranks, *command,
                          MOOR_FALLBACK="yes" if standby else "no", **settings)

    return run
