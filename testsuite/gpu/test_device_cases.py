"""Runs the cases that are particular to GPUs. Their files ask as testsuite/mpi/test_cases.py describes, and
`// driver: stand-in` marks those that read the stand-in's counts."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from case_files import asked_by, assert_all_passed

HERE = Path(__file__).resolve().parent
IS_REAL = os.environ.get("TEST_GPU") == "real"


def jobs():
    for path in sorted(HERE.glob("cases/*.c")):
        asked = asked_by(path)
        for transport in [] if IS_REAL and "driver" in asked else asked.get("transports", ["shm", "network"]):
            for ranks in asked["ranks"] if transport == "shm" else asked.get("network ranks", asked["ranks"]):
                yield pytest.param(path, ranks, transport, {}, id=f"{path.stem}-{ranks}-{transport}")
    yield pytest.param(HERE / "cases/messages.c", 2, "rxm", {}, id="messages-2-rxm", marks=pytest.mark.slow)
    for stem, ranks, refusal in [] if IS_REAL else [("messages", 2, "ipc"), ("messages", 2, "pools"),
                                                    ("kernels", 1, "pools")]:
        yield pytest.param(HERE / f"cases/{stem}.c", ranks, "shm", {"STAND_IN_REFUSES": refusal},
                           id=f"{stem}-{ranks}-without-{refusal}")


@pytest.fixture(scope="session")
def gpu_program(source, program, stand_in):
    return lambda path: program(path.relative_to(source), "-O1", f"-L{stand_in}", "-l:libcuda.so.1")


@pytest.mark.parametrize("path, ranks, transport, settings", jobs())
def test_every_case_passes(gpu_program, mpiexec, driver, path, ranks, transport, settings):
    job = mpiexec(ranks, gpu_program(path), transport=transport, timeout=60, **driver, **settings)
    assert_all_passed(job, path.read_text())


if not IS_REAL:
    def test_without_kernels_the_results_are_the_same_and_a_warning_says_why(gpu_program, mpiexec, driver):
        job = mpiexec(1, gpu_program(HERE / "cases/kernels.c"), "random_datatypes", "every_operator",
                      **driver, STAND_IN_REFUSES="kernels")
        assert (job.returncode, job.stdout.count("ok ")) == (0, 2)
        assert job.stderr.count("will be slow, because the GPU's driver could not compile") == 1


def test_fortran_array_sections_may_be_in_device_memory(prefix, stand_in, mpiexec, driver, tmp_path):
    if not (prefix / "bin/mpifort").exists() or not shutil.which("gfortran"):
        pytest.skip("there is no Fortran")
    subprocess.run([prefix / "bin/mpifort", HERE / "programs/sections.f90", "-o", "sections", f"-L{stand_in}",
                    "-l:libcuda.so.1"], cwd=tmp_path, check=True)
    job = mpiexec(2, tmp_path / "sections", **driver)
    assert (job.returncode, job.stderr, job.stdout) == (0, "", "passed\n")


def test_a_spawned_job_takes_device_buffers(gpu_program, mpiexec, driver):
    job = mpiexec(1, gpu_program(HERE / "programs/relatives.c"), **driver)
    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout == 2 * "ok separate_jobs_exchange_device_memory\n"


@pytest.mark.parametrize("threads", [[], ["threads"]])
def test_the_driver_is_noticed_however_late_and_moor_never_loads_it(program, mpiexec, driver, tmp_path,
                                                                    threads):
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "plugin.so"], check=True)
    binary = program("testsuite/gpu/programs/late_driver.c")
    job = mpiexec(2, binary, tmp_path / "plugin.so", *threads, **driver)
    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout == 2 * "plugin not loaded, driver not loaded, got 42\n"


@pytest.mark.parametrize("ranks, beside", [(1, "sends"), (1, "sessions"), (2, "accesses")])
def test_a_plugin_with_the_driver_may_call_mpi_as_it_loads(program, prefix, stand_in, mpiexec, driver,
                                                           tmp_path, ranks, beside):
    subprocess.run([prefix / "bin/mpicc", "-shared", "-fPIC", "-DPLUGIN", HERE / "programs/loading_thread.c",
                    "-o", tmp_path / "plugin.so", f"-L{stand_in}", "-l:libcuda.so.1"], check=True)
    binary = program("testsuite/gpu/programs/loading_thread.c")
    job = mpiexec(ranks, binary, tmp_path / "plugin.so", beside, timeout=30, **driver)
    assert (job.returncode, job.stderr, job.stdout) == (0, "", "got 42\n")


@pytest.mark.parametrize("transport", ["shm", "network"])
def test_a_count_beyond_a_device_allocation_ends_the_job_with_advice(gpu_program, mpiexec, driver, transport):
    job = mpiexec(2, gpu_program(HERE / "programs/overrun.c"), transport=transport, **driver)
    assert job.returncode != 0
    assert "the GPU's driver could not" in job.stderr
    assert "check the call's address, count and datatype against the allocation" in job.stderr


if IS_REAL:
    def test_mpi4py_sends_device_arrays(mpiexec, prefix):
        if not all(importlib.util.find_spec(name) for name in ("mpi4py", "cupy")):
            pytest.skip("this Python lacks mpi4py or CuPy")
        path = ":".join(filter(None, [str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
        job = mpiexec(2, sys.executable, HERE / "programs/cupy_arrays.py", LD_LIBRARY_PATH=path)
        assert (job.returncode, job.stdout) == (0, "Moor passed\n"), job.stderr
