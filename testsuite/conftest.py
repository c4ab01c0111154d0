"""What every Python suite shares: the installed tree, a compiler for test programs, and TAP output.

`make check` sets TEST_PREFIX, TEST_BUILD and TEST_CFLAGS. To run pytest by hand, `make stage` and set
TEST_BUILD to the build folder.
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def source():
    return SOURCE


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["TEST_BUILD"])


@pytest.fixture(scope="session")
def prefix(build):
    return Path(os.environ.get("TEST_PREFIX", build / "stage/opt/moor"))


@pytest.fixture(scope="session")
def program(build, prefix):
    """program("testsuite/mpi/x.c") compiles that file with the installed mpicc, and gives its path.

    With abi="standard" the compiler is mpicc_abi.
    """

    @functools.cache
    def compile_once(path, *flags, abi="mpich"):
        suffix = {"mpich": "", "standard": "_abi"}[abi]
        binary = build / "programs" / f"{Path(path).with_suffix('')}{suffix}"
        binary.parent.mkdir(parents=True, exist_ok=True)
        draft = binary.with_suffix(f".{os.getpid()}")  # suites may run side by side
        wrapper = prefix / "bin" / (("mpicc" if str(path).endswith(".c") else "mpicxx") + suffix)
        if suffix and not wrapper.exists():
            pytest.skip("this build leaves out the standard ABI")
        common = shlex.split(os.environ.get("TEST_CFLAGS", ""))
        subprocess.run([wrapper, "-g", *common, SOURCE / path, "-o", draft, "-pthread", "-lm", *flags],
                       check=True)
        return draft.replace(binary)

    return compile_once


@pytest.fixture(scope="session")
def fabric_double(tmp_path_factory):
    """fabric_double("x.c", "libx.so") builds that file of testsuite/provider, and gives its folder."""

    def compile_library(file, name, *flags):
        folder = tmp_path_factory.mktemp(Path(file).stem)
        subprocess.run(["cc", "-shared", "-fPIC", SOURCE / "testsuite/provider" / file, "-o", folder / name,
                        *flags], check=True)
        return folder

    return compile_library


@pytest.fixture(scope="session")
def faulty(fabric_double):
    """The variable that makes libfabric load testsuite/provider/faulty.c."""
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libfabric"], text=True).split()
    return {"FI_PROVIDER_PATH": str(fabric_double("faulty.c", "libfaulty-fi.so", *flags))}


@pytest.fixture(scope="session")
def stand_in(build):
    """The folder of a libcuda.so.1 that needs no GPU; see testsuite/gpu/driver/stand_in.hpp."""
    sources = SOURCE / "testsuite/gpu/driver"
    folder = build / "programs/stand-in"
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libcuda.so.1"
    newest = max(path.stat().st_mtime for path in (*sources.iterdir(), sources.parent / "cuda.h"))
    if not library.exists() or library.stat().st_mtime < newest:
        draft = folder / f"draft.{os.getpid()}"  # suites may run side by side
        for compiled in folder.glob("[0-9]*.so"):
            compiled.unlink(missing_ok=True)
        shutil.copy(sources / "compile_ptx.py", folder)
        unit = "".join(f'#include "{path}"\n' for path in sorted(sources.glob("*.cpp")))
        subprocess.run(["c++", "-std=c++20", "-O1", "-g", "-shared", "-fPIC", "-xc++", "-", "-o", draft,
                        "-Wl,-soname,libcuda.so.1,-Bsymbolic"], input=unit, text=True, check=True)
        draft.replace(library)
    return folder


@pytest.fixture(scope="session")
def mirror(prefix, stand_in, tmp_path_factory):
    """The library that testsuite/gpu/mirror/layer.c describes."""
    sources = SOURCE / "testsuite/gpu/mirror"
    folder = tmp_path_factory.mktemp("mirror")
    with open(folder / "wrappers.c", "w") as wrappers:
        subprocess.run([sys.executable, "-B", sources / "generate.py"], stdout=wrappers, check=True)
    warnings = [flag for flag in os.environ.get("TEST_CFLAGS", "").split() if flag.startswith("-W")]
    compiler = [prefix / "bin/mpicc", "-g", "-fPIC", "-pthread", *warnings, f"-I{sources}"]
    subprocess.run([*compiler, "-c", "wrappers.c"], cwd=folder, check=True)
    subprocess.run([*compiler, "-O2", "-shared", *sorted(sources.glob("*.c")), "wrappers.o",
                    "-o", "libmirror.so", f"-Wl,--version-script={sources}/exports.map",
                    f"-L{stand_in}", "-l:libcuda.so.1"], cwd=folder, check=True)
    return folder / "libmirror.so"


class Tap:
    """Writes one TAP line for each test, which is how Automake counts them."""

    def __init__(self, descriptor):
        self.output = os.fdopen(descriptor, "w", buffering=1)
        self.count = 0

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.count += 1
            verdict = "not ok" if report.failed else "ok"
            name = report.nodeid.replace("#", "")
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            directive = ["# SKIP", *reason.removeprefix("Skipped:").split()] if report.skipped else []
            print(verdict, self.count, name, *directive, file=self.output)

    def pytest_sessionfinish(self):
        print(f"1..{self.count}", file=self.output)


def pytest_addoption(parser):
    parser.addoption("--tap-descriptor", type=int, help="also write TAP to this file descriptor")


def pytest_collection_modifyitems(items):
    """Slow tests are left out, not skipped, so that a skip always means that this machine lacks something."""
    if os.environ.get("TEST_SLOW") != "1":
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with TEST_SLOW=1")
    descriptor = config.getoption("--tap-descriptor")
    if descriptor is not None:
        config.pluginmanager.register(Tap(descriptor))
