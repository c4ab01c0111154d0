"""Large messages in GPU memory go straight through the provider where they may, and always arrive."""

import re

import pytest

from case_files import assert_all_passed
from personalities import slow_unless

HOST = "goes through the host: "
CASES = "testsuite/fabrics/programs/gpu_direct.c"


@pytest.fixture(scope="module")
def run_cases(job_on, program, stand_in, source):
    """Runs the cases whose names have `words`. `sender` and `receiver` are the variables of one rank."""
    binary = program(CASES, stand_in / "libcuda.so.1", f"-Wl,-rpath,{stand_in}")

    def run(words, personality="mlx5", sender=(), receiver=(), **settings):
        job = job_on(personality, 1, "env", *sender, binary, words, ":", "-n", 1, "env", *receiver, binary,
                     words, timeout=60, **{"STRICT_GPUS": "on", **settings})
        names = re.findall(rf"^CASE\((\w*{words}\w*)\)", (source / CASES).read_text(), re.MULTILINE)
        assert job.returncode == 0, job.stderr
        assert names and job.stdout.splitlines() == [f"ok {name}" for name in names]
        return job

    return run


@pytest.mark.parametrize("settings", [
    pytest.param({}, id="plain"),
    pytest.param({"STRICT_CARDS": "2"}, id="two-cards", marks=pytest.mark.slow),
    pytest.param({"STRICT_REFUSALS": "3"}, id="busy", marks=pytest.mark.slow),
    pytest.param({"MOOR_ASYNC_PROGRESS": "on"}, id="thread", marks=pytest.mark.slow)])
def test_the_card_moves_gpu_memory_itself(run_cases, settings):
    assert run_cases("direct_messages", **settings).stderr == ""


@pytest.mark.parametrize("personality, settings", [
    pytest.param("mlx5", {"MOOR_GPU_DIRECT": "off"}, id="off"),
    pytest.param("mlx5", {"receiver": ["STRICT_HMEM=absent"]}, id="one-lacks", marks=pytest.mark.slow),
    pytest.param("mlx5", {"STRICT_GPUS": "off"}, id="no-gpu-in-dev", marks=pytest.mark.slow),
    *(pytest.param(name, {}, id=name, marks=pytest.mark.slow) for name in ("irdma", "efa", "cxi", "opx"))])
def test_no_rank_asks_for_gpu_memory_unless_the_plan_says_so(run_cases, personality, settings):
    run_cases("if_nothing_is_asked", personality, **settings)


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_a_refused_registration_costs_no_data(run_cases, end):
    assert run_cases("registration_is_refused", **{end: ["STRICT_HMEM=refused"]}).stderr == ""


@pytest.mark.parametrize("case, remedy", [
    pytest.param("after_a_failed_read", "new connections"),
    *(pytest.param(f"a_message_{ends}", "eno1", marks=pytest.mark.slow)
      for ends in ("from_a_gpu", "to_a_gpu", "between_gpus"))])
def test_a_message_survives_a_fault_half_way(run_cases, case, remedy):
    job = run_cases(case, receiver=[f"STRICT_MEMLOCK={64 << 20}"])
    assert f"traffic continues on {remedy}" in job.stderr


@pytest.mark.parametrize("personality, settings, line", [
    pytest.param(*case, marks=slow_unless(index < 2)) for index, case in enumerate([
        ("mlx5", {}, "goes directly between GPU and NIC in large contiguous messages"),
        ("mlx5", {"STRICT_HMEM": "no-cuda"},
         HOST + "libfabric on n[1-2] is older than 1.18 or cannot use CUDA"),
        ("mlx5", {"MOOR_GPU_DIRECT": "off"}, HOST + "MOOR_GPU_DIRECT is off"),
        ("irdma", {}, HOST + "verbs;ofi_rxm does not offer FI_HMEM on n[1-2]"),
        ("efa", {}, HOST + "Moor does not give GPU memory to efa"),
        ("cxi", {}, HOST + "Moor does not give GPU memory to cxi"),
        ("mlx5", {"STRICT_GPUS": "off"}, None)])])
def test_the_explanation_says_how_gpu_memory_travels(job_on, program, personality, settings, line):
    job = job_on(personality, 2, program("testsuite/mpi/programs/hello.c"), MOOR_EXPLAIN="on",
                 **{"STRICT_GPUS": "on", **settings})
    assert job.returncode == 0, job.stderr
    rows = [row.split("GPU data")[1].strip() for row in job.stderr.splitlines() if "GPU data" in row]
    assert rows == ([line] if line else []), job.stderr


@pytest.mark.slow
def test_moorctl_explain_says_so_too(on_cluster, prefix):
    run = on_cluster("mlx5", prefix / "bin/moorctl", "explain", STRICT_GPUS="on")
    assert "GPU data  goes directly" in run.stdout, run.stdout + run.stderr


@pytest.mark.slow
def test_a_bad_value_of_the_setting_ends_the_job(job_on, program):
    job = job_on("mlx5", 2, program("testsuite/mpi/programs/hello.c"), MOOR_GPU_DIRECT="maybe")
    assert job.returncode != 0
    assert "MOOR_GPU_DIRECT=maybe is neither on nor off" in job.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["messages", "streams"])
def test_the_cases_for_gpus_pass_with_direct_access(job_on, program, source, stand_in, driver, name):
    path = f"testsuite/gpu/cases/{name}.c"
    job = job_on("mlx5", 2, program(path, "-O1", f"-L{stand_in}", "-l:libcuda.so.1"), STRICT_GPUS="on",
                 **driver)
    assert_all_passed(job, (source / path).read_text())


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["device", "mixed"])
@pytest.mark.parametrize("name", ["point_to_point", "matching", "collectives", "reductions"])
def test_mirrored_cases_pass_with_direct_access(job_on, program, source, mirror, driver, name, memory):
    path = f"testsuite/mpi/{name}.c"
    job = job_on("mlx5", 2, "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {mirror}" exec {program(path)}',
                 STRICT_GPUS="on", MIRROR_MEMORY=memory, **driver)
    job.stdout = re.sub(r"^mirrored \d+ buffers\n", "", job.stdout, flags=re.MULTILINE)
    assert_all_passed(job, (source / path).read_text())
