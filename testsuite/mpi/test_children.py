"""What spawned processes are given on one machine, and how long they last. See programs/children.c."""

import os
import platform
import socket
import subprocess

import pytest

FINISHED = ["child has finished"] * 2
HERE = socket.gethostname()


@pytest.fixture
def children(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return program("testsuite/mpi/programs/children.c")


def lines(job):
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout.splitlines()


@pytest.mark.parametrize("how, transport", [("well", "network"), ("_exit", "shm")])
def test_children_outlast_the_finalize_and_the_exit_of_their_parents(mpiexec, children, how, transport):
    assert lines(mpiexec(2, children, "outlive", how, transport=transport)) == FINISHED


def test_children_may_spawn_after_their_parents_have_exited(mpiexec, children):
    assert lines(mpiexec(2, children, "outlive", "grandchildren")) == FINISHED * 2


def test_children_may_wait_for_the_command_that_follows_their_parent(mpiexec, children):
    script = '"$0" outlive quietly && echo between && touch parent-has-finished'
    assert lines(mpiexec(1, "sh", "-c", script, children)) == ["finalized", "between", *FINISHED]


@pytest.mark.parametrize("how, status", [("status", 5), ("abort", 7)])
def test_a_late_failure_of_a_child_is_the_jobs(mpiexec, children, how, status):
    job = mpiexec(2, children, "outlive", how)
    assert job.returncode == status and job.stderr.count("the spawned program") == 1


@pytest.mark.parametrize("how, status, output, settings", [
    ("well", 0, FINISHED, {"MOOR_SHM": "off", "MOOR_IFACE": "lo"}), ("status", 5, FINISHED, {}),
    ("abort", 7, [], {})])
def test_a_process_with_no_launcher_exits_after_its_children_with_their_status(children, tmp_path, how,
                                                                               status, output, settings):
    kept = {name: value for name, value in os.environ.items()
            if not name.startswith(("MOOR_", "SLURM_", "PMI"))}
    with open("output", "w") as file:
        job = subprocess.run([children, "outlive", how], env={**kept, **settings}, stdout=file, timeout=120)
    assert (job.returncode, (tmp_path / "output").read_text().splitlines()) == (status, output)


@pytest.mark.parametrize("how, transport", [("only", "shm"), ("then-init", "network")])
def test_children_that_begin_with_a_session_meet_their_parent(mpiexec, children, how, transport):
    job = mpiexec(2, children, "sessions", how, transport=transport)
    assert sorted(lines(job)) == ["child 2"] * 2 + ["parent 20"] * 2


@pytest.mark.parametrize("soft, started", [("1:8", 2), ("1,3:99:2", 1), ("8:4:-2", 4), ("-5:0, 3", 3)])
def test_soft_starts_as_many_as_have_slots_or_else_the_fewest_allowed(mpiexec, children, soft, started):
    job = mpiexec(2, "-hosts", "localhost:4", children, "place", "6", "soft", soft)
    assert lines(job) == [" ".join([HERE] * started + ["-"] * (6 - started))]


def test_a_spawn_waits_for_the_slots_of_children_that_have_just_disconnected(mpiexec, children):
    once = ["2", "soft", "1:2"]
    job = mpiexec(1, "-hosts", "localhost:3", children, "place", *once, "then", *once, "then", *once)
    assert lines(job) == [f"{HERE} {HERE}"] * 3


def test_keys_that_change_nothing_here_are_accepted(mpiexec, children, tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbf# this one\r\nlocalhost slots=2\r\n")
    job = mpiexec(1, children, "place", "2", "hostfile", "hosts", "arch", platform.machine(), "map_by",
                  "node:OVERSUBSCRIBE", "bind_to", "none", "rank_by", "slot", "colour", "blue")
    assert lines(job) == [f"{HERE} {HERE}"]


@pytest.mark.parametrize("key, value, words", [
    ("hostfile", "missing", "cannot read missing"), ("hosts", "-oProxyCommand=x", "is not a host name"),
    ("map_by", "l3cache", "takes slot"), ("ppr", "1:socket", "counts only by node"),
    ("pernode", "true", "room for only 1 of 2"), ("soft", "3:9", "no number from 1 to maxprocs"),
    ("soft", "1::2", "is not COUNT"), ("arch", "vax", "architecture")])
def test_a_placement_key_that_cannot_be_honoured_fails_the_spawn(mpiexec, children, key, value, words):
    job = mpiexec(1, children, "place", "2", key, value)
    assert job.returncode != 0 and job.stdout == ""
    assert "MPI_ERR_SPAWN" in job.stderr and words in job.stderr


@pytest.mark.skipif("-fsanitize" in os.environ.get("TEST_CFLAGS", ""), reason="sanitizers take memory")
@pytest.mark.parametrize("how, transport", [
    ("exit", "shm"), ("_exit", "shm"), pytest.param("exit", "network", marks=pytest.mark.slow)])
def test_children_that_have_ended_cost_their_parent_no_address_space_or_descriptors(mpiexec, children, how,
                                                                                    transport):
    job = mpiexec(1, "-hosts", "localhost:2", children, "growth", how, transport=transport)
    kibibytes, descriptors = map(int, lines(job)[0].split())
    assert kibibytes < 8 * 1024  # each shares 3 MiB with it, and the last may still be there
    assert descriptors <= (2 if transport == "shm" else 7)  # the first sleep on a link opens up to five


def test_a_child_gets_the_users_libfabric_variables_and_not_those_set_for_its_parent(mpiexec, children):
    job = mpiexec(2, children, "variables", "localhost", "FI_OFI_RXM_EAGER_LIMIT", "FI_UNIVERSE_SIZE",
                  transport="rxm", FI_UNIVERSE_SIZE="99")
    assert sorted(lines(job)) == ["child FI_OFI_RXM_EAGER_LIMIT=", "child FI_UNIVERSE_SIZE=99",
                                  f"parent FI_OFI_RXM_EAGER_LIMIT={2 ** 30}", "parent FI_UNIVERSE_SIZE=99"]


def test_the_environment_is_never_changed_beneath_another_threads_getenv(mpiexec, program):
    job = mpiexec(2, program("testsuite/mpi/programs/no_setenv.c", "-rdynamic"), "FI_PROVIDER",
                  "MOOR_STALL_REPORT", transport="rxm", FI_PROVIDER="tcp")
    assert sorted(lines(job)) == ["77", "77", "tcp", "tcp"]
