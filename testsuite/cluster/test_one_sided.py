"""One-sided accesses from a mix of near and distant origins, also while a rail is cut."""

import pytest

from rails import Mixed, add_second_fabric, damage


def test_the_mpi_level_cases_pass_across_two_nodes(lab, binary):
    job = lab.srun("-N2", "-n4", binary("testsuite/mpi/one_sided.c"), timeout=240)
    assert (job.returncode, job.stderr) == (0, "")
    assert "ok a_lock_from_compare_and_swap_excludes" in job.stdout


@pytest.mark.parametrize("provider_rma", ["on", pytest.param("off", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["down", *(pytest.param(name, marks=pytest.mark.slow)
                                             for name in ["unplugged", "silent", "one-way", "reset"])])
def test_no_access_is_lost_or_repeated_when_rails_fail_in_turn(new_lab, binary, fault, provider_rma):
    lab = new_lab()
    add_second_fabric(lab)
    job = Mixed(lab, binary("testsuite/cluster/programs/contended.c"), "--ntasks-per-node=2",
                MOOR_PROVIDER_RMA=provider_rma)
    for node, nic in [("n2", "ib0"), ("n1", "ib1")]:
        job.goes_on()
        damage(lab, fault, node, nic)
        job.says(nic)
    job.goes_on()
    job.finish()
