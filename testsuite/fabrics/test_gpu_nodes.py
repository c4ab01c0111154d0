"""Jobs on nodes whose kernel files show GPUs: which card each rank gets, and what the job is told."""

import json
import re

import pytest

TWO_GPUS = {"STRICT_CARDS": "2", "STRICT_GPUS": "on"}

# Without GPUs, a node's first rank would get the first card.
REVERSED = "CUDA_VISIBLE_DEVICES=$((1 - MOOR_LOCAL_RANK))"


@pytest.fixture(scope="module")
def hello(program):
    return program("testsuite/mpi/programs/hello.c")


def first_nodes_nics(job):
    assert job.returncode == 0, job.stderr
    nics = json.loads(job.stderr)["nodes"][0]["nics"]
    return [(nic["device"], nic["ranks"], nic.get("gpus")) for nic in nics]


def beside(gpu):
    return [{"index": gpu, "shared": "PCIe switch"}]


def test_each_rank_gets_the_card_beside_the_gpu_that_its_wrapper_chose(job_on, hello):
    job = job_on("mlx5", 4, "bash", "-c", f"{REVERSED} exec {hello}", MOOR_EXPLAIN="json", **TWO_GPUS)
    assert first_nodes_nics(job) == [("mlx5_0:1", "2", beside(0)), ("mlx5_1:1", "0", beside(1))]


def test_a_rank_that_can_open_one_gpu_gets_its_card_although_it_calls_that_gpu_0(job_on, hello):
    hide_other = ("mkdir -p /run/dev$MOOR_RANK && cp -a /dev/. /run/dev$MOOR_RANK && "
                  "mount --bind /run/dev$MOOR_RANK /dev && rm /dev/nvidia$((1 - MOOR_LOCAL_RANK))")
    job = job_on("mlx5", 4, "unshare", "--mount", "bash", "-c", f"{hide_other} && exec {hello}",
                 CUDA_VISIBLE_DEVICES="0", MOOR_EXPLAIN="json", **TWO_GPUS)
    assert first_nodes_nics(job) == [("mlx5_0:1", "2", beside(0)), ("mlx5_1:1", "0", beside(1))]


def test_the_plan_waits_for_the_gpu_of_a_rank_that_starts_late(job_on, program):
    card = program("testsuite/fabrics/programs/card.c")
    late = f"sleep $MOOR_LOCAL_RANK; CUDA_VISIBLE_DEVICES=0 exec {card}"
    job = job_on("mlx5", 4, "bash", "-c", late, **TWO_GPUS)
    assert job.returncode == 0, job.stderr
    assert job.stdout.split() == ["mlx5_0"] * 4


def test_a_task_is_told_the_interface_beside_its_gpu_before_it_starts(job_on):
    job = job_on("mlx5", 4, "printenv", "MOOR_RANK_IFACE", CUDA_VISIBLE_DEVICES="1", **TWO_GPUS)
    assert job.stdout.split() == ["ib1"] * 4


def test_a_job_without_gpus_is_spread_over_the_cards(job_on, hello):
    job = job_on("mlx5", 4, hello, MOOR_EXPLAIN="json", **TWO_GPUS)
    assert first_nodes_nics(job) == [("mlx5_0:1", "0", None), ("mlx5_1:1", "2", None)]


def test_moorctl_explain_shows_the_gpus_near_each_card(on_cluster, prefix):
    output = on_cluster("mlx5", prefix / "bin/moorctl", "explain", **TWO_GPUS).stdout
    assert re.findall(r"(ib\d) .* (\d) \(same PCIe switch\)", output) == [("ib0", "0"), ("ib1", "1")]


def test_a_job_on_two_nodes_with_amd_gpus_is_told_once_that_moor_has_no_support(on_cluster, prefix, hello):
    card = "/sys/class/drm/renderD128/device"
    stage = f'mkdir -p {card} && echo 0x1002 >{card}/vendor && exec "$@"'
    job = on_cluster("mlx5", "sh", "-c", stage, "sh", prefix / "bin/mpiexec", "-hosts", "n1,n2", "-n", 4,
                     hello, MPICH_GPU_SUPPORT_ENABLED="1")
    assert job.returncode == 0 and job.stderr.count("moor: ") == 1
    assert "MPICH_GPU_SUPPORT_ENABLED=1" in job.stderr and "not on AMD GPUs" in job.stderr
