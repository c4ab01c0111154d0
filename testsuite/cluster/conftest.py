"""Fixtures for tests on real Slurm. They skip where the machine cannot run a lab.

    def test_something(lab, binary):
        job = lab.srun("-N2", binary("testsuite/cluster/programs/hello.c"), MOOR_IFACE="eno2")

After each test, its labs must hold no process of Moor's, and all their nodes must be idle.
"""

import functools
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab import Lab


@pytest.fixture(scope="session")
def commons(source):
    """A folder that every user and every node can read, which the checkout may not be."""
    verdict = subprocess.run([source / "contrib/lab", "check"], capture_output=True, text=True)
    if verdict.returncode != 0:
        pytest.skip(verdict.stderr.strip())
    with tempfile.TemporaryDirectory(prefix="moor-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def publish(commons):
    """publish(path) copies a file or a folder to where jobs can read it, and gives the copy's path."""

    @functools.cache
    def copy(path):
        target = commons / Path(path).name
        subprocess.run(["cp", "-R", path, target], check=True)
        subprocess.run(["chmod", "-R", "a+rX", target], check=True)
        return target

    return copy


@pytest.fixture(scope="session")
def installation(publish, prefix):
    return publish(prefix)


@pytest.fixture(scope="session")
def binary(publish, program):
    """Like `program`, for a job in the lab."""
    return lambda path, *flags: publish(program(path, *flags))


@pytest.fixture(scope="session")
def hello(binary):
    """Has every pair of ranks talk. Each rank prints "RANK SIZE NODE INTERFACE ADDRESS"; see its options."""
    return binary("testsuite/cluster/programs/hello.c")


@pytest.fixture(scope="session")
def open_lab(source, commons, publish, installation):
    def start(**options):
        folder = Path(tempfile.mkdtemp(dir=commons))
        folder.chmod(0o755)
        return Lab(publish(source / "contrib/lab"), installation, folder, **options)

    return start


@pytest.fixture(scope="session")
def shared_lab(open_lab):
    lab = open_lab(nodes=3)
    yield lab
    lab.close()


@pytest.fixture
def lab(shared_lab):
    """Three nodes of four CPUs, shared by the tests that change nothing but the plugin's arguments."""
    yield shared_lab
    shared_lab.plugstack()
    try:
        shared_lab.check_tidy()
    except AssertionError:
        shared_lab.cancel_jobs()
        raise


@pytest.fixture
def new_lab(open_lab):
    """new_lab(nodes=2, cpus=4, conf="", plugins=True) starts a lab that the test may damage."""
    labs = []

    def start(**options):
        labs.append(open_lab(**options))
        return labs[-1]

    yield start
    try:
        for lab in labs:
            lab.check_tidy()
    finally:
        for lab in labs:
            lab.close()


@pytest.fixture(scope="session")
def faulty(faulty, publish):
    return {name: str(publish(folder)) for name, folder in faulty.items()}
