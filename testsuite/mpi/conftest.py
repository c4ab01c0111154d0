"""Runs MPI programs under the installed mpiexec, on one machine and over a chosen transport."""

import os
import subprocess

import pytest

LOOPBACK = {"MOOR_SHM": "off", "MOOR_IFACE": "lo"}
TRANSPORTS = {
    "shm": {},
    "network": LOOPBACK,
    "rma": {**LOOPBACK, "MOOR_PROVIDER_RMA": "on"},
    "rxm": {**LOOPBACK, "MOOR_PROVIDER": "tcp;ofi_rxm"},
    "rxd": {**LOOPBACK, "MOOR_PROVIDER": "udp;ofi_rxd"},
}


@pytest.fixture(scope="session", params=["mpich", pytest.param("standard", marks=pytest.mark.slow)])
def abi(request):
    """Repeats a test under the standard binary interface, among the slow ones."""
    return request.param


@pytest.fixture(scope="session")
def mpiexec(prefix):
    """mpiexec(2, binary, "argument", transport="network", MOOR_X="y") gives the finished process."""

    def run(ranks, *command, transport="shm", timeout=120, **settings):
        inherited = {name: value for name, value in os.environ.items()
                     if not name.startswith(("MOOR_", "FI_", "SLURM_", "PMI"))}
        launch = ["timeout", "--kill-after=5", str(timeout), prefix / "bin/mpiexec", "-n", str(ranks)]
        return subprocess.run([*launch, *command], env={**inherited, **TRANSPORTS[transport], **settings},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return run
