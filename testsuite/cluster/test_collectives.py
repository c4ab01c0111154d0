"""Collectives on nodes with uneven numbers of ranks, and sums whose rounding depends on their order.

A placement is written as each rank's node, one digit for each rank.
"""

import re

import pytest

PLACEMENTS = ["11112222", "11111112", "11111111"]


def run_placed(lab, placement, program, **settings):
    hosts = ",".join(f"n{node}" for node in placement)
    # Slurm 24.11 allocates no more tasks to a node than it has CPUs, but a step may have more.
    job = lab.run("salloc", "--quiet", "--exclusive", f"-N{max(placement)}", *lab.srun_command(),
                  "--overcommit", "--distribution=arbitrary", f"--nodelist={hosts}", f"-n{len(placement)}",
                  program, **settings)
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout


@pytest.fixture
def sums(lab, binary):
    """Gives each rank's digests, once it has checked that all ranks agree where they must."""

    def run(placement, **settings):
        output = run_placed(lab, placement, binary("testsuite/cluster/programs/sums.c"), **settings)
        rows = sorted(line.split() for line in output.splitlines())
        assert [row[1:3] for row in rows] == [[f"n{node}", str(placement.count(node))] for node in placement]
        assert len({row[3] for row in rows}) == 1
        return tuple(tuple(row[3:]) for row in rows)

    return run


@pytest.mark.parametrize("name, placement", [
    ("collectives", "21131211"),
    ("reductions", "11111223"),
    ("communicators", "12221"),
    pytest.param("collectives", "11112", marks=pytest.mark.slow),
    pytest.param("reductions", "21131211", marks=pytest.mark.slow),
    pytest.param("topologies", "12221", marks=pytest.mark.slow),
])
def test_every_case_passes_on_uneven_nodes(lab, binary, source, name, placement):
    path = f"testsuite/mpi/{name}.c"
    cases = re.findall(r"^CASE\((\w+)\)", (source / path).read_text(), re.M)
    assert run_placed(lab, placement, binary(path)).split()[1::2] == cases


def test_a_sum_is_the_same_in_every_rerun_but_not_in_every_placement(sums):
    first = sums("11111112")
    assert sums("11111112") == first
    assert sums("11111111") != first


def test_a_reproducible_sum_is_the_same_in_every_placement(sums):
    assert len({sums(placement, MOOR_REPRODUCIBLE="on") for placement in PLACEMENTS}) == 1
