"""Locks and accumulates by cxi's atomic operations."""

import pytest


@pytest.fixture(scope="module")
def passive_target(program):
    return program("testsuite/fabrics/programs/passive_target.c")


# Any job can repair a path, so the hints mean the same with and without a standby.
@pytest.mark.parametrize("standby", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_nic_serves_a_passive_target_where_the_hints_allow(job_on, passive_target, standby):
    job = job_on("cxi", 4, passive_target, "the_hints_choose", "an_epoch_is", standby=standby)
    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout.count("ok ") == 2


@pytest.mark.slow
def test_a_held_lock_survives_the_move_to_the_standby(job_on, passive_target):
    job = job_on("cxi", 4, passive_target, "the_fabric_is_cut")
    assert job.returncode == 0, job.stderr
    assert job.stdout == "ok a_lock_excludes_although_the_fabric_is_cut\n"
    assert "traffic continues on eno1" in job.stderr
