"""Dynamic processes across the nodes of a real Slurm cluster."""

import time

import pytest

from lab import drop, eventually, the_message
from networks import counters
from sshd import start_sshd
from watching import read_until, stage


@pytest.fixture(scope="session")
def dynamic(binary):
    return binary("testsuite/mpi/programs/dynamic.c")


@pytest.fixture(scope="session")
def spawn_merge(binary):
    return binary("testsuite/mpi/programs/spawn_merge.c")


def lines_of(job):
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return sorted(job.stdout.splitlines())


def growth(before, after):
    return {name: after[name] - before[name] for name in after}


def test_children_fill_a_full_allocation_evenly_and_follow_the_parents_network(lab, dynamic):
    before = counters(lab)
    job = lab.srun("-N2", "-n2", "-c4", "--nodelist=n1,n2", "--moor-iface=eno2", dynamic, "places", "4")
    assert lines_of(job) == ["child n1 3 network"] * 2 + ["child n2 3 network"] * 2 + [
        "parent n1 3 network", "parent n2 3 network"]
    sent = growth(before, counters(lab))
    message = 160_000  # each of the three on n1 sends one to each of the others
    assert sent["eno2"] > 9 * message and sent["ib0"] < message and sent["lo"] < message


def test_the_step_lasts_until_children_on_another_node_have_written_their_output(lab, dynamic):
    job = lab.srun("-N2", "--nodelist=n1,n2", dynamic, "ending", "well", "n2", mpi="moor")
    assert lines_of(job) == ["child 0 has finished", "child 1 has finished"]


@pytest.mark.slow
def test_a_childs_abort_ends_the_step_with_its_code(lab, dynamic):
    job = lab.srun("-N2", dynamic, "ending", "abort", mpi="moor")
    assert job.returncode == 7 and "called MPI_Abort with code 7" in the_message(job)


@pytest.mark.slow
def test_a_spawn_beyond_the_range_of_ports_says_how_many_it_needs(lab, dynamic):
    job = lab.srun("-N2", dynamic, "places", "8", MOOR_PORTS="21000-21005")
    assert job.returncode != 0 and "MPI_Comm_spawn" in the_message(job)
    assert "needs 5 ports" in the_message(job)


@pytest.mark.slow
def test_a_process_alone_in_a_batch_script_spawns_on_the_whole_allocation(lab, dynamic):
    job = lab.sbatch(f"{dynamic} places 3", "--nodelist=n1,n2", "--ntasks-per-node=2", "-N2")
    assert lines_of(job) == ["child n1 2 network"] + ["child n2 2 network"] * 2 + ["parent n1 2 network"]


@pytest.mark.slow
def test_mpiexec_spawns_over_ssh_on_listed_hosts_that_have_no_rank(new_lab, installation, dynamic):
    lab = new_lab(nodes=3)
    start_sshd(lab)
    mpiexec = [installation / "bin/mpiexec", "-n", "1", "-hosts"]
    job = lab.run(*mpiexec, "n1:1,n2:2,n3:1", dynamic, "places", "3")
    assert lines_of(job) == ["child n2 2 network"] * 2 + ["child n3 1 network", "parent n1 1 network"]
    assert lines_of(lab.run(*mpiexec, "n1,n2,n3", dynamic, "cousins", timeout=180)) == []
    job = lab.run(*mpiexec, "n1,n2", dynamic, "ending", "crash", "n2", node="n1")
    assert job.returncode == 137 and "rank 1 on n2 was killed" in the_message(job)
    job = lab.run(*mpiexec, "n1,10.1.0.77", dynamic, "places", "1", node="n1", MOOR_LAUNCH_TIMEOUT="2")
    assert "MPI_Comm_spawn" in the_message(job) and "cannot start the job on 10.1.0.77" in the_message(job)


def connect(lab, dynamic, how, server_options, client_options, **variables):
    server = lab.start_srun(*server_options, dynamic, "serve", how, **variables)
    port = server.stdout.readline()
    client = lab.srun(*client_options, dynamic, "call", how, port, **variables)
    return client, lab.finish(server)


def test_two_jobs_of_one_node_each_find_a_network_when_they_connect(lab, dynamic):
    before = counters(lab)
    client, server = connect(lab, dynamic, "finalize", ["-wn1", "-n2"], ["-wn2", "-n1"])
    assert lines_of(client) == lines_of(server) == ["3 have talked"]
    assert growth(before, counters(lab))["ib0"] > 2 * 160_000


@pytest.mark.slow
def test_a_job_of_one_node_takes_the_network_of_the_job_that_it_connects_to(lab, dynamic):
    before = counters(lab)
    choosy = ["-wn2,n3", "-n3", "--moor-iface=eno2", "--moor-provider=udp;ofi_rxd"]
    client, server = connect(lab, dynamic, "disconnect", choosy, ["-wn1", "-n2"])
    assert lines_of(client) == lines_of(server) == ["5 have talked"]
    assert growth(before, counters(lab))["eno2"] > 6 * 160_000


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["pmix", "moor"])
@pytest.mark.parametrize("scene", ["cousins", "refusals", "ports", "threads", "last_words"])
def test_a_scene_that_checks_itself(lab, dynamic, scene, mpi):
    assert lines_of(lab.srun("-N3", dynamic, scene, mpi=mpi, timeout=180)) == []


@pytest.mark.slow
def test_jobs_whose_fabric_is_cut_between_them_say_so(new_lab, dynamic):
    lab = new_lab()
    drop(lab, "n2", "iifname ib0")
    client, server = connect(lab, dynamic, "disconnect", ["-wn1"], ["-wn2"], MOOR_LINK_TIMEOUT="1")
    assert client.returncode != 0 and server.returncode != 0
    assert "does not answer over ib0" in client.stderr + server.stderr


def start_chatter(lab, dynamic, **variables):
    """A job on n1 alone, with a child on n2 alone, so that no hub has both ends of their path."""
    mpiexec = [lab.installation / "bin/mpiexec", "-n", 1]
    process = lab.start("salloc", "--quiet", "-N2", *mpiexec, dynamic, "chatter", "n2", MOOR_IFACE="ib0",
                        MOOR_LINK_TIMEOUT="3", **variables)
    read_until(process.stdout, lambda text: text.count("met\n") == 2, 120)
    return process


@pytest.mark.slow
@pytest.mark.parametrize("fault, provider", [
    ("silent", "net,tcp"), ("unplugged", "net,tcp"), ("one way", "net,tcp"), ("silent", "udp;ofi_rxd")])
def test_a_dead_path_between_a_parent_and_its_child_ends_both(new_lab, dynamic, fault, provider):
    lab = new_lab()
    process = start_chatter(lab, dynamic, MOOR_PROVIDER=provider)
    stage(lab, fault, "n2")
    job = lab.finish(process)
    assert job.returncode != 0
    for words in ("nothing has passed between ib0 and rank 0 of another job on n", "n1", "n2", "try:"):
        assert words in job.stderr


@pytest.mark.slow
def test_a_dead_path_between_connected_jobs_ends_both(new_lab, dynamic):
    lab = new_lab()
    srun = [*lab.srun_command(), "-n1", "env", "MOOR_IFACE=ib0", "MOOR_LINK_TIMEOUT=3", dynamic]
    server = lab.start(*srun[:3], "-wn1", *srun[3:], "serve", "chat")
    port = read_until(server.stdout, lambda text: "\n" in text)
    client = lab.start(*srun[:3], "-wn2", *srun[3:], "call", "chat", port)
    read_until(client.stdout, lambda text: "met\n" in text, 120)
    stage(lab, "silent", "n2")
    jobs = [lab.finish(server), lab.finish(client)]
    assert all(job.returncode != 0 for job in jobs)
    assert any("nothing has passed between ib0 and rank 0 of another job" in job.stderr for job in jobs)


@pytest.mark.slow
@pytest.mark.parametrize("is_walled", [False, True])
def test_a_child_that_is_stopped_is_not_taken_for_a_dead_path(new_lab, dynamic, is_walled):
    lab = new_lab()
    if is_walled:  # it passes all that the provider needs
        for node in lab.nodes:
            drop(lab, node, "iifname ib0 tcp flags == syn")
    process = start_chatter(lab, dynamic, MOOR_PROVIDER="udp;ofi_rxd" if is_walled else "net,tcp")
    lab.kill(r"moor-agent|^\S*/dynamic", "n2", "STOP")
    time.sleep(8)
    lab.kill(r"moor-agent|^\S*/dynamic", "n2", "CONT")
    (lab.work / "enough").touch()
    assert lines_of(lab.finish(process)) == []


@pytest.mark.slow
def test_cancelling_a_job_ends_its_children(lab, dynamic):
    process = lab.start_srun("-N2", dynamic, "succession")
    assert eventually(lambda: len(lab.processes(r"^\S*/dynamic succession")) > 2, 60)
    lab.cancel_jobs()
    assert lab.finish(process).returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("provider, loss", [  # in percent; TCP is net in libfabric 1.17
    ("net,tcp", 0), ("net,tcp", 1), ("udp;ofi_rxd", 0), ("udp;ofi_rxd", 3)])
def test_ten_ranks_spawn_twenty_across_nodes_twenty_times(new_lab, spawn_merge, provider, loss):
    lab = new_lab(cpus=5)
    for node in lab.nodes:
        drop(lab, node, f"iifname ib0 numgen random mod 100 lt {loss} counter")
    for turn in range(20):
        job = lab.srun("-N2", "-n10", spawn_merge, mpi=[lab.mpi, "moor"][turn % 2], timeout=180,
                       MOOR_IFACE="ib0", MOOR_PROVIDER=provider)
        assert lines_of(job) == sorted(f"{rank} 30" for rank in range(30))
    assert ("packets 0 " in lab.admin("n1", "nft list ruleset")) == (loss == 0)
