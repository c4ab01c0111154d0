"""A job's start and its failover on each personality."""

import itertools
import json

import pytest

from case_files import assert_all_passed
from personalities import PERSONALITIES, slow_unless


@pytest.fixture(scope="module")
def hello(program):
    return program("testsuite/mpi/programs/hello.c")


def choice_of(job):
    assert job.returncode == 0, job.stderr
    report = json.loads(job.stderr)
    assert report["message"] == ""
    return {(report["provider"], node["nics"][0]["device"]) for node in report["nodes"]}


@pytest.mark.slow
@pytest.mark.parametrize("personality", PERSONALITIES)
def test_a_job_takes_the_fabric_with_no_tuning(job_on, hello, personality):
    assert choice_of(job_on(personality, 2, hello, MOOR_EXPLAIN="json")) == {PERSONALITIES[personality]}


@pytest.mark.parametrize("personality", ["mlx5", pytest.param("cxi", marks=pytest.mark.slow),
                                         pytest.param("opx", marks=pytest.mark.slow)])
def test_a_job_takes_a_fabric_that_has_no_ip_addresses(job_on, hello, personality):
    job = job_on(personality, 2, hello, MOOR_EXPLAIN="json", STRICT_ADDRESSES="off")
    assert choice_of(job) == {PERSONALITIES[personality]}


def test_nothing_is_written_with_data_to_a_shared_receive_queue(job_on, hello):
    job = job_on("mlx5", 2, hello, MOOR_EXPLAIN="json", FI_OFI_RXM_USE_SRX="1")
    assert choice_of(job) == {PERSONALITIES["mlx5"]}


@pytest.mark.slow
def test_only_one_end_may_have_a_shared_receive_queue(job_on, source, program):
    path = "testsuite/mpi/busy_pairs.c"
    job = job_on("mlx5", 1, "env", "FI_OFI_RXM_USE_SRX=1", program(path), ":", "-n", 1, program(path))
    assert_all_passed(job, (source / path).read_text())


def test_two_cards_carry_a_long_message_and_share_the_limit_on_locked_memory(job_on, source, program):
    path = "testsuite/fabrics/programs/two_cards.c"
    job = job_on("mlx5", 2, program(path), STRICT_CARDS="2", STRICT_MEMLOCK=str(128 << 20))
    assert_all_passed(job, (source / path).read_text())


@pytest.mark.parametrize("standby", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_opx_starts_with_as_many_ranks_as_contexts(job_on, hello, standby):
    job = job_on("opx", 4, hello, standby=standby, MOOR_EXPLAIN="json", STRICT_CONTEXTS="2",
                 STRICT_CLOSE_MS="200")
    assert choice_of(job) == {PERSONALITIES["opx"]}


@pytest.mark.slow
@pytest.mark.parametrize("personality, settings", [
    *(pytest.param(name, {}, id=name) for name in PERSONALITIES),
    pytest.param("mlx5", {"FI_OFI_RXM_USE_SRX": "1"}, id="mlx5-shared-queue")])
def test_a_job_moves_to_its_standby_when_the_fabric_falls_silent(job_on, program, personality, settings):
    job = job_on(personality, 2, program("testsuite/fabrics/programs/cut.c"), "fabric_is_cut", **settings)
    assert job.returncode == 0, job.stderr
    assert job.stdout == "ok everything_arrives_once_although_the_fabric_is_cut\n"
    assert "traffic continues on eno1" in job.stderr


LOSSES = {"silence": "everything_arrives_once_although_the_endpoints_lose_each_other",
          "errors": "everything_arrives_once_although_operations_fail"}


def assert_new_connections_sufficed(job, *cases):
    assert job.returncode == 0, job.stderr
    assert job.stdout.splitlines() == [f"ok {case}" for case in cases]
    lines = job.stderr.splitlines()
    assert lines and all(line.endswith("; traffic continues on new connections") for line in lines), lines


@pytest.mark.parametrize("personality, loss, ranks, standby", [
    pytest.param(*case, marks=slow_unless(case == ("efa", "silence", 2, False)))
    for case in itertools.product(PERSONALITIES, LOSSES, [2, 4], [False, True])])
def test_ranks_whose_connection_is_lost_go_on_over_the_same_card(job_on, program, personality, loss, ranks,
                                                                 standby):
    job = job_on(personality, ranks, program("testsuite/fabrics/programs/cut.c"), LOSSES[loss],
                 standby=standby, timeout=60)
    assert_new_connections_sufficed(job, LOSSES[loss])


@pytest.mark.slow
@pytest.mark.parametrize("personality", ["mlx5", "efa", "cxi", "opx"])
def test_a_single_rail_with_no_ip_addresses_outlives_one_loss_after_another(job_on, program, personality):
    job = job_on(personality, 2, program("testsuite/fabrics/programs/cut.c"), *LOSSES.values(), standby=False,
                 timeout=60, STRICT_ADDRESSES="off")
    assert_new_connections_sufficed(job, *LOSSES.values())
