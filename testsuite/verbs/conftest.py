"""Fixtures for tests over verbs. They skip where the machine cannot run the guests.

    def test_something(guests, hello):
        job = guests.srun("-N2", hello, **VERBS)

All tests share one pair of guests. With TEST_GUESTS=FOLDER the pair stays up, for the next run of pytest,
until `LAB_DIR=FOLDER/lab contrib/guests down`.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "cluster"))

from cluster.conftest import binary, commons, hello, installation, publish  # noqa: E402, F401
from guests import Guests  # noqa: E402


@pytest.fixture(scope="session")
def kind_of_guests():
    return "verbs"


@pytest.fixture(scope="session")
def shared_guests(source, commons, publish, installation, kind_of_guests):  # noqa: F811
    verdict = subprocess.run([source / "contrib/guests", "check"], capture_output=True, text=True,
                             env={**os.environ, "LAB_KIND": kind_of_guests})
    if verdict.returncode == 77:
        pytest.skip(verdict.stderr.strip())
    assert verdict.returncode == 0, verdict.stderr
    kept = os.environ.get("TEST_GUESTS")
    folder = Path(kept or commons / "pair")
    folder.mkdir(mode=0o755, exist_ok=True)
    publish(source / "contrib/guest-site")
    pair = Guests(publish(source / "contrib/guests"), installation, folder, kind_of_guests, tethered=not kept)
    yield pair
    if not kept:
        pair.close()


@pytest.fixture
def guests(shared_guests):
    """After the test no process of Moor's may be left, and both nodes must be idle."""
    yield shared_guests
    shared_guests.plugstack()
    try:
        shared_guests.check_tidy()
    except AssertionError:
        shared_guests.cancel_jobs()
        raise


@pytest.fixture
def fragile_guests(guests):
    """For a test that pulls ib0's cable, or takes its address or its device away."""
    yield guests
    guests.mend()
