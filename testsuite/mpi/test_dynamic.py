"""Spawning, ports and names on one machine. programs/dynamic.c has the scenes, and checks the data itself."""

import os
import socket
import subprocess

import pytest

# With that interface, a port listens on no network.
LOCAL = {"MOOR_IFACE": "lo"}


@pytest.fixture(scope="session")
def dynamic(program, abi):
    return program("testsuite/mpi/programs/dynamic.c", abi=abi)


@pytest.fixture
def start(prefix, dynamic):
    """start(ranks, "scene", ...) gives the running job. With no ranks it has no launcher."""
    jobs = []

    def start_job(ranks, *words, **settings):
        inherited = {name: value for name, value in os.environ.items()
                     if not name.startswith(("MOOR_", "FI_", "SLURM_", "PMI"))}
        launch = [prefix / "bin/mpiexec", "-n", str(ranks)] if ranks else []
        jobs.append(subprocess.Popen([*launch, dynamic, *words], env={**inherited, **LOCAL, **settings},
                                     stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                     text=True))
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.kill()


def finish(job):
    """Returns once nothing holds the job's output open, so no child is left."""
    output, errors = job.communicate(timeout=120)
    return job.returncode, sorted(output.splitlines()), errors


def spawn_merge_and_check(mpiexec, program, parents, children, transport):
    binary = program("testsuite/mpi/programs/spawn_merge.c")
    job = mpiexec(parents, binary, str(children), transport=transport)
    assert (job.returncode, job.stderr) == (0, "")
    size = parents + children
    assert sorted(job.stdout.splitlines()) == sorted(f"{rank} {size}" for rank in range(size))


@pytest.mark.parametrize("parents, children, transport", [(10, 20, "shm"), (2, 3, "rxd")])
def test_all_get_a_broadcast_that_is_followed_by_finalize(mpiexec, program, parents, children, transport):
    spawn_merge_and_check(mpiexec, program, parents, children, transport)


@pytest.mark.slow
def test_ten_ranks_spawn_twenty_two_hundred_times(mpiexec, program):
    for _ in range(200):
        spawn_merge_and_check(mpiexec, program, 10, 20, "shm")


@pytest.mark.parametrize("ranks", [0, 2])
def test_children_get_their_arguments_and_folder_and_the_roots_environment_and_limits(start, dynamic, ranks):
    here = os.getcwd()
    assert finish(start(ranks, "arguments", f"/no/such:{dynamic.parent}")) == (0, [
        "0/3 0 /usr yes 777 [two words] [] [$HOME]", f"1/3 1 {here} yes 777", f"2/3 1 {here} yes 777"], "")


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_job_tree_on_one_node_shares_memory_and_loads_no_libfabric(start, ranks):
    status, lines, errors = finish(start(ranks, "places", "3", "localhost"))
    size = max(ranks, 1) + 3
    assert (status, errors) == (0, "")
    assert [line.split()[2:] for line in lines] == [[str(size), "memory"]] * size


@pytest.mark.parametrize("scene, ranks, shared_memory", [
    ("refusals", 2, "on"), ("cousins", 2, "on"), ("succession", 1, "on"), ("threads", 2, "on"),
    ("last_words", 2, "on"), ("ports", 2, "on"), ("join", 1, "on"), ("freed_requests", 1, "on"),
    *(pytest.param(*case, marks=pytest.mark.slow) for case in [
        ("refusals", 0, "on"), ("timeouts", 2, "on"), ("refusals", 1, "off"), ("cousins", 1, "off"),
        ("threads", 1, "off"), ("last_words", 1, "off"), ("ports", 1, "off"), ("join", 1, "off"),
        ("freed_requests", 1, "off")])])
def test_a_scene_that_checks_itself(start, scene, ranks, shared_memory):
    assert finish(start(ranks, scene, MOOR_SHM=shared_memory)) == (0, [], "")


FINISHED = ["child 0 has finished", "child 1 has finished"]


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_job_lasts_until_its_children_have_finished(start, ranks):
    job = start(ranks, "ending", "well")
    job.wait(120)
    os.set_blocking(job.stdout.fileno(), False)
    assert (job.returncode, sorted(job.stdout.read().splitlines())) == (0, FINISHED)


@pytest.mark.parametrize("how, status, words", [
    ("abort", 7, "called MPI_Abort with code 7"), ("crash", 137, "was killed by signal 9"),
    ("status", 5, "exited with status 5")])
def test_a_childs_failure_is_the_jobs(start, how, status, words):
    actual, lines, errors = finish(start(2, "ending", how))
    assert (actual, lines) == (status, FINISHED if how == "status" else [])
    assert errors.count("moor:") == 1 and "the spawned program" in errors and words in errors


@pytest.mark.parametrize("ranks", [0, 2])
def test_children_end_with_a_parent_that_is_killed(start, ranks):
    status, lines, _ = finish(start(ranks, "ending", "orphan"))
    assert status != 0 and lines == []


@pytest.mark.parametrize("how, servers, clients, client_settings", [
    ("disconnect", 2, 3, {}), ("finalize", 0, 0, {}), ("finalize", 2, 1, {"MOOR_SHM": "off"})])
def test_separate_jobs_connect_through_a_port_name(start, how, servers, clients, client_settings):
    server = start(servers, "serve", how)
    client = start(clients, "call", how, server.stdout.readline(), **client_settings)
    assert finish(client) == finish(server) == (0, [f"{max(servers, 1) + max(clients, 1)} have talked"], "")


def test_separate_jobs_share_names_through_a_folder(start, tmp_path):
    server = start(1, "serve", "disconnect", MOOR_NAME_FOLDER=str(tmp_path))
    server.stdout.readline()
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]
    status, _, errors = finish(start(1, "call", "disconnect"))
    assert status != 0 and "MOOR_NAME_FOLDER" in errors
    client = start(1, "call", "disconnect", MOOR_NAME_FOLDER=str(tmp_path))
    assert finish(client) == finish(server) == (0, ["2 have talked"], "")


def test_a_port_name_with_a_typo_is_refused_and_the_server_goes_on(start):
    server = start(1, "serve", "disconnect")
    port = server.stdout.readline()
    typo = port[:30] + ("1" if port[30] == "0" else "0") + port[31:]
    for name, words in ((typo, "closed unanswered"), (port[:60], "is not one that")):
        status, _, errors = finish(start(1, "call", "disconnect", name))
        assert status != 0 and words in errors and port[40:60] not in errors
    client = start(1, "call", "disconnect", port.upper())
    assert finish(client) == finish(server) == (0, ["2 have talked"], "")


@pytest.mark.parametrize("how", [pytest.param("crash", marks=pytest.mark.slow), "crash-later"])
def test_a_clients_death_ends_the_server_only_while_they_are_connected(start, how):
    server = start(2, "serve", how)
    assert finish(start(1, "call", how, server.stdout.readline()))[0] == 137
    status, lines, errors = finish(server)
    if how == "crash":
        assert status == 1 and "has ended without MPI_Comm_disconnect" in errors
    else:
        assert (status, lines, errors) == (0, ["3 have talked"], "")


@pytest.mark.slow
def test_jobs_on_different_providers_are_told_so(start):
    server = start(1, "serve", "disconnect", MOOR_SHM="off", MOOR_PROVIDER="udp;ofi_rxd")
    client = start(1, "call", "disconnect", server.stdout.readline(), MOOR_PROVIDER="^udp")
    for status, _, errors in (finish(client), finish(server)):
        assert status != 0 and "the jobs use different networks" in errors and "udp;ofi_rxd" in errors


def test_programs_of_the_two_binary_interfaces_join_over_a_socket(program):
    binaries = [program("testsuite/mpi/programs/dynamic.c", abi=abi) for abi in ("mpich", "standard")]
    jobs = []
    try:
        for binary, end in zip(binaries, socket.socketpair()):
            with end:
                jobs.append(subprocess.Popen([binary, "join_socket", str(end.fileno())], text=True,
                                             pass_fds=[end.fileno()], env={**os.environ, **LOCAL},
                                             stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        assert [finish(job) for job in jobs] == [(0, [], "")] * 2
    finally:
        for job in jobs:
            job.kill()
