"""What a program learns when it asks for GPU support: by MPIX_ calls, info keys, or other MPIs' settings."""

import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def with_driver(stand_in):
    return {"LD_LIBRARY_PATH": str(stand_in)}


@pytest.fixture(scope="module")
def without_driver():
    trial = subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"],
                           capture_output=True)
    if trial.returncode == 0:
        pytest.skip("this machine has a CUDA driver")
    return {}


@pytest.fixture
def kinds(program, mpiexec, abi, tmp_path):
    """Gives the kinds that all objects report, the assertion that they keep, and the driver's state."""
    binary = program("testsuite/mpi/programs/memory_kinds.c", "-ldl", abi=abi)

    def run(*arguments, options=(), **settings):
        job = mpiexec(1, *options, binary, tmp_path / "file", *arguments, **settings)
        assert (job.returncode, job.stderr) == (0, "")
        origin, *objects, driver = [line.split("|") for line in job.stdout.splitlines()]
        assertion = objects[0][2]
        assert objects == [[name, origin[1], assertion] for name in ("comm", "window", "file")] * 2
        return origin[1], assertion, driver[1]

    return run


@pytest.mark.parametrize("machine, answer", [("with_driver", 1), ("without_driver", 0)])
def test_the_queries_say_yes_only_to_cuda_and_only_if_it_loads(request, program, mpiexec, machine, answer):
    binary = program("testsuite/mpi/programs/gpu_queries.c", "-Werror=implicit-function-declaration")
    job = mpiexec(1, binary, **request.getfixturevalue(machine))
    assert (job.returncode, job.stdout) == (0, f"cuda {answer} {answer}, ze 0 0, hip 0 0 0\n" * 3)


def test_under_the_standard_abi_the_header_promises_no_extension(prefix):
    if not (prefix / "bin/mpicc_abi").exists():
        pytest.skip("this build leaves out the standard ABI")
    text = subprocess.check_output([prefix / "bin/mpicc_abi", "-E", "-dD", "-xc", "-"], text=True,
                                   input="#include <mpi-ext.h>")
    assert "MPI_ABI_VERSION" in text and "MPIX_" not in text


def test_reading_and_asserting_kinds_does_not_load_the_driver(kinds, with_driver):
    assert kinds("assert=cuda", **with_driver) == ("mpi,system", "unset", "absent")
    assert kinds("request=system,rocm", **with_driver) == ("mpi,system", "unset", "absent")


def test_a_program_that_has_the_driver_gets_cuda_unasked(kinds, stand_in):
    preload = ("-genv", "LD_PRELOAD", stand_in / "libcuda.so.1")
    assert kinds(options=preload) == ("mpi,system,cuda", "unset", "loaded")


def test_mpiexec_requests_kinds_and_the_supported_ones_are_repeated(kinds, with_driver):
    request = ("-memory-alloc-kinds", "system,cuda:device,rocm:device,cuda:texture, mpi:alloc_mem")
    assert kinds(options=request, **with_driver)[0] == "mpi,system,cuda:device,mpi:alloc_mem"


def test_a_request_for_cuda_is_not_granted_without_a_driver(kinds, without_driver):
    assert kinds("request=cuda,cuda:host") == ("mpi,system", "unset", "absent")


def test_a_sessions_request_takes_precedence_over_the_launchers(kinds, with_driver):
    assert kinds("request=cuda:managed,cuda:host", MOOR_MEMORY_ALLOC_KINDS="cuda:device",
                 **with_driver)[0] == "mpi,system,cuda:managed,cuda:host"


def test_a_parent_requests_kinds_for_its_children(kinds, with_driver):
    assert kinds("spawn=cuda:managed", MOOR_IFACE="lo", **with_driver)[0] == "mpi,system,cuda:managed"


@pytest.mark.parametrize("requested, asserted, is_kept", [
    ("cuda", "cuda:device, system", True), ("cuda:device", "cuda:device", True),
    ("system", "mpi:win_allocate", True), ("system", "", True),
    ("cuda:device", "cuda", False), ("cuda", "system,rocm", False), ("cuda", "cuda:texture", False)])
def test_an_assertion_is_kept_as_it_is_or_ignored_whole(kinds, with_driver, requested, asserted, is_kept):
    kept = kinds(f"request={requested}", f"assert={asserted}", **with_driver)[1]
    assert kept == (asserted if is_kept else "unset")


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_request_for_another_vendors_gpus_gets_one_message_and_the_job_runs(program, mpiexec, ranks):
    job = mpiexec(ranks, program("testsuite/mpi/programs/hello.c"), MV2_USE_ROCM="1")
    assert job.returncode == 0 and job.stderr.count("moor: ") == 1
    assert "ignoring MV2_USE_ROCM=1: Moor accepts buffers on NVIDIA GPUs, but not on AMD GPUs" in job.stderr
