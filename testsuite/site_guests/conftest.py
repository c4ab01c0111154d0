"""Fixtures for guests that are like a site's nodes: see contrib/guest-site, and testsuite/verbs/conftest.py.

Each node has two CPUs. Jobs on two nodes use TCP.
"""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "verbs"))

from verbs.conftest import (  # noqa: E402, F401
    binary, commons, guests, hello, installation, publish, shared_guests)
from cluster.test_files import columns, failures  # noqa: E402, F401


@pytest.fixture(scope="session")
def kind_of_guests():
    return "site"


@pytest.fixture(scope="session")
def srun_offers(shared_guests):  # noqa: F811
    """srun_offers("--mpi=pmix") skips the test unless this Slurm has that option."""
    listing = shared_guests.run("sh", "-c", "srun --help; srun --mpi=list 2>&1")
    assert listing.returncode == 0, listing.stderr

    def require(option):
        if option.removeprefix("--mpi=") not in listing.stdout.split():
            pytest.skip(f"this Slurm has no {option}")

    return require
