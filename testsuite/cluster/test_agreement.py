"""Ranks that differ in a setting, or in what they know of one another, get right results or are refused.

programs/agreement.c checks collectives, windows and files, and prints how many ranks share each rank's node.
"""

import itertools
import json
import re
import subprocess

import pytest

from lab import the_message

# Switches and numbers get their other values by rule. A new setting that is text needs a line here.
OTHER_TEXT = {
    "MOOR_EXPLAIN": "on",
    "MOOR_IFACE": "ib0,lo",
    "MOOR_INITIAL_ERRHANDLER": "mpi_errors_abort",
    "MOOR_MEMORY_ALLOC_KINDS": "mpi:alloc_mem",
    "MOOR_NAME_FOLDER": "/tmp",
    "MOOR_PORTS": "23000-23099",
    "MOOR_PROVIDER": "^udp",
    "MOOR_PROVIDER_RMA": "on",
    "MOOR_SYSLOG": "off",
}
OPPOSITES = {"on": "off", "off": "on", "yes": "no", "no": "yes"}
OF_THE_JOB = {"MOOR_FALLBACK", "MOOR_GPU_DIRECT", "MOOR_REPRODUCIBLE"}  # these must be the same for all ranks

RXM = {"MOOR_PROVIDER": "tcp;ofi_rxm"}
PORT_FILES = (f"port{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def agreement(binary):
    return binary("testsuite/cluster/programs/agreement.c")


@pytest.fixture(scope="session")
def other_values(prefix):
    """Every setting of the table, with a value that is not its default."""
    listing = subprocess.check_output([prefix / "bin/moorctl", "settings", "--json"], env={})
    values = {}
    for setting in json.loads(listing)["settings"]:
        name, default = setting["name"], setting["default"]
        if default.isdigit():
            values[name] = "0" if name == "MOOR_UNEXPECTED_LIMIT" else str(int(default) + 1)
        else:
            values[name] = OTHER_TEXT.get(name) or OPPOSITES[default]
    return values


def as_words(variables):
    return [f"{name}={value}" for name, value in variables.items()]


def results(*jobs):
    assert [job.returncode for job in jobs] == [0] * len(jobs), [job.stderr for job in jobs]
    return [line for job in jobs for line in job.stdout.splitlines()]


@pytest.fixture
def one_job(lab, agreement):
    """Runs four ranks, of which those that match the shell pattern get the variables."""

    def run(nodes, pattern, variables, **common):
        script = f'case $SLURM_PROCID in {pattern}) exec env "$@" "$0";; *) exec "$0";; esac'
        return lab.srun(f"--nodelist={nodes}", "-n4", "--distribution=block",
                        f"--ntasks-per-node={4 // len(nodes.split(','))}", "sh", "-c", script, agreement,
                        *as_words(variables), **common)

    return run


@pytest.fixture
def two_jobs(lab, agreement):
    """Runs a server and a client, with a rank on each node of their lists. The client gets the variables."""

    def run(server_nodes, client_nodes, variables, manner="", **common):
        port = next(PORT_FILES)

        def start(nodes, *command):
            return lab.start("srun", "--quiet", "--mpi=moor", "--distribution=arbitrary",
                             f"--nodelist={nodes}", f"-n{len(nodes.split(','))}", *command, **common)

        server = start(server_nodes, agreement, f"accept{manner}", port, len(client_nodes.split(",")))
        client = start(client_nodes, "env", *as_words(variables), agreement, f"connect{manner}", port)
        return lab.finish(server), lab.finish(client)

    return run


@pytest.mark.parametrize("nodes, pattern, expected, refused", [
    ("n1", "1", "right 4 4 4 4", {*OF_THE_JOB, "MOOR_SHM"}),
    ("n1,n2", "[01]", "right 2 2 2 2", OF_THE_JOB),
    pytest.param("n1,n2", "[12]", "right 2 2 2 2", {*OF_THE_JOB, "MOOR_SHM"},
                 marks=pytest.mark.slow)])
def test_a_job_whose_ranks_differ_in_every_setting_is_refused_by_name_or_right(one_job, other_values, nodes,
                                                                               pattern, expected, refused):
    differing = dict(other_values)
    while (job := one_job(nodes, pattern, differing)).returncode != 0:
        named = re.search(r"^moor: (\w+) is \w+ for rank (\d) on n\d, but not for rank (\d) on n\d\n  try:",
                          job.stderr, re.MULTILINE)
        assert named and job.stdout == "", job.stderr
        assert named[2] in pattern and named[3] not in pattern
        del differing[named[1]]
    assert results(job) == [expected]
    assert other_values.keys() - differing.keys() == refused


def test_two_spellings_of_one_value_do_not_differ(one_job):
    job = one_job("n1,n2", "[12]", {"MOOR_SHM": " Yes", "MOOR_REPRODUCIBLE": "1"}, MOOR_REPRODUCIBLE="on")
    assert results(job) == ["right 2 2 2 2"]


@pytest.mark.parametrize("name", ["MOOR_PORTS", "MOOR_PROVIDER_RMA"])
def test_one_ranks_unreadable_value_stops_the_job(one_job, name):
    job = one_job("n1,n2", "3", {name: "many"}, MOOR_INITIAL_ERRHANDLER="mpi_errors_return")
    assert job.returncode != 0 and f"{name}=many" in the_message(job)


# Once memory is not shared, other paths are taken, so MOOR_SHM gets a run of its own.
@pytest.fixture(params=["the_rest", "shm"])
def differing(request, other_values):
    return {name: value for name, value in other_values.items()
            if (name == "MOOR_SHM") == (request.param == "shm")}


def test_connected_jobs_may_differ_in_every_setting(two_jobs, differing):
    assert results(*two_jobs("n1,n1,n2", "n1,n2", differing)) == ["right 3 3 2 3 2"]


def test_children_may_differ_from_their_parents_in_every_setting(lab, agreement, differing):
    job = lab.srun("--nodelist=n1,n2", "-n2", "-c4", agreement, "spawn", *as_words(differing))
    assert [sorted(line.split()) for line in results(job)] == [["2", "2", "3", "3", "3", "right"]]


@pytest.mark.slow
def test_connected_jobs_may_differ_in_any_one_setting(two_jobs, other_values):
    for name, value in other_values.items():
        assert results(*two_jobs("n1,n1,n2", "n1,n2", {name: value})) == ["right 3 3 2 3 2"], name


@pytest.mark.parametrize("server, clients, variables, expected", [
    ("n2", "n1,n2", {}, "right 1 2 2"),
    ("n1", "n1,n2,n1,n3", {"MOOR_REPRODUCIBLE": "on"}, "right 3 1 3 1 3"),
    pytest.param("n2", "n1,n2,n2", {"MOOR_SHM": "off"}, "right 1 3 3 3", marks=pytest.mark.slow)])
def test_ranks_that_have_met_in_pairs_agree_on_nodes_in_communicators_from_groups(two_jobs, server, clients,
                                                                                  variables, expected):
    assert results(*two_jobs(server, clients, variables, manner="-each")) == [expected] * 2


@pytest.mark.parametrize("name, value, pattern", [
    ("FI_OFI_RXM_EAGER_LIMIT", "20000", "1"), ("FI_OFI_RXM_ENABLE_PASSTHRU", "on", "[23]"),
    ("FI_OFI_RXM_BUFFER_SIZE", "4096", "[01]")])
def test_ranks_that_would_set_up_their_provider_differently_are_refused(one_job, name, value, pattern):
    job = one_job("n1,n2", pattern, {name: value}, **RXM)
    assert job.returncode != 0
    assert re.search(rf"{name} is {value} for rank {pattern} on n\d, but not for rank \d", the_message(job))


def test_jobs_that_have_set_up_their_provider_differently_are_refused(two_jobs):
    for job in two_jobs("n1", "n2", {"FI_OFI_RXM_ENABLE_DYN_RBUF": "0"}, **RXM):
        assert job.returncode != 0
        assert "FI_OFI_RXM_ENABLE_DYN_RBUF is off for rank 0 on n2, but not for rank 0 on n1" in job.stderr


def test_a_variable_of_a_provider_that_is_not_used_may_differ(one_job, two_jobs):
    variables = {"FI_OFI_RXM_ENABLE_DYN_RBUF": "0"}
    assert results(one_job("n1", "1", variables)) == ["right 4 4 4 4"]
    assert results(*two_jobs("n1", "n2", variables, MOOR_PROVIDER="udp;ofi_rxd")) == ["right 1 1"]
