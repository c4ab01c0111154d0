"""The agents' probes and ports, where the way that they are made matters more than what is then chosen."""

import re

import pytest

from lab import await_hello_lines, drop, eventually, places, the_message


def listening_ports(lab, node):
    """Of Moor's processes and the tests' programs. With --mpi=moor the agent has one more, on loopback."""
    lines = [line for line in lab.admin(node, "ss -Hlntp not src 127.0.0.1").splitlines()
             if re.search("hello|moor-", line) and "slurmstepd" not in line]  # Slurm lets tasks inherit one
    return sorted(int(line.split()[3].rsplit(":")[-1]) for line in lines)


def start_step(lab, hello):
    process = lab.start_srun("-N2", "--ntasks-per-node=2", hello, "until=ports-seen")
    await_hello_lines(process, 4)
    return process


def finish_steps(lab, *processes):
    (lab.work / "ports-seen").touch()
    assert [lab.finish(process).returncode for process in processes] == [0] * len(processes)
    (lab.work / "ports-seen").unlink()


def test_ranks_listen_on_the_ports_that_slurm_reserved(lab, hello):
    process = start_step(lab, hello)
    assert eventually(lambda: len(listening_ports(lab, "n2")) == 2)
    assert all(12000 <= port <= 12999 for port in listening_ports(lab, "n2"))
    finish_steps(lab, process)


def test_steps_that_share_nodes_share_a_range_that_is_just_wide_enough(lab, hello):
    lab.plugstack("ports=15000-15005")
    first, second = start_step(lab, hello), start_step(lab, hello)
    assert eventually(lambda: listening_ports(lab, "n2") == [15000, 15001, 15003, 15004])
    assert re.findall(r"10.2.0.2:(\d+)", lab.admin("n2", "ss -Hlnu | sort -k4")) == ["15002", "15005"]
    finish_steps(lab, first, second)


def test_a_rank_whose_port_is_taken_at_the_last_moment_gets_another(lab, hello):
    # Rank 3 starts once its agent has claimed the ports, and so has a plan that is already out of date.
    wrapper = ("import os, socket, subprocess, sys, time\n"
               "if os.environ['MOOR_RANK'] == '3':\n"
               "    while '@moor/port/15102' not in open('/proc/net/unix').read(): time.sleep(0.01)\n"
               "    squatter = socket.create_server(('10.2.0.2', 15101))\n"
               "sys.exit(subprocess.run(sys.argv[1:]).returncode)")
    job = lab.srun("-N2", "--ntasks-per-node=2", "/usr/bin/python3", "-c", wrapper, hello,
                   MOOR_PORTS="15100-15110")
    assert places(job) == ["n1", "n1", "n2", "n2"]


@pytest.mark.parametrize("walled", ["n1", "n2"])
def test_a_firewall_that_blocks_only_new_connections_to_one_node_is_found(new_lab, hello, walled):
    lab = new_lab()
    drop(lab, walled, "iifname ib0 tcp flags == syn", verdict="reject with tcp reset")
    job = lab.srun("-N2", "--moor-provider=net,tcp", hello)
    assert job.returncode == 0
    assert "eno2" in the_message(job) and f"firewall on {walled}" in the_message(job)


@pytest.mark.slow
def test_a_path_that_loses_the_first_tries_at_a_connection_is_not_rejected(new_lab, hello):
    lab = new_lab()
    # All that the first connection from n1 sends is lost until TCP's try at 3 s, past a probe's patience.
    lab.admin("n2", """nft 'add table ip loss
        add set ip loss first { type inet_service; size 1; flags dynamic; }
        add set ip loss now { type inet_service; flags dynamic, timeout; timeout 2700ms; }
        add chain ip loss in { type filter hook input priority 0; }
        add rule ip loss in iifname ib0 tcp flags == syn tcp sport != @first \
            add @first { tcp sport } add @now { tcp sport }
        add rule ip loss in iifname ib0 tcp sport @now counter drop'""")
    assert places(lab.srun("-N2", hello, MOOR_IFACE="ib0", MOOR_PROVIDER="net,tcp")) == ["n1", "n2"]
    assert int(re.search(r"packets (\d+)", lab.admin("n2", "nft list ruleset"))[1]) >= 2


def test_a_pair_that_was_not_probed_gets_the_same_message_on_first_use(new_lab, hello):
    lab = new_lab(nodes=6)
    drop(lab, "n3", "ip saddr 10.2.0.1")
    drop(lab, "n1", "ip saddr 10.2.0.3")
    job = lab.srun("-N6", "--moor-explain", hello, MOOR_IFACE="ib0")
    proof, failure = re.findall(r"^moor: .*(?:\n  .*)*", job.stderr, re.MULTILINE)
    assert job.returncode != 0 and " on ib0, proved" in proof
    assert all(words in failure for words in ["10.2.0.1", "10.2.0.3", "timed out", "try:"])


def start_paused(lab, hello, **variables):
    """Rank 0 waits for the file "go", and then all ranks exchange large messages again."""
    process = lab.start_srun(f"-N{len(lab.nodes)}", hello, "bytes=8000000",
                             "rank=0", "until=go", MOOR_IFACE="ib0", **variables)
    await_hello_lines(process, len(lab.nodes))
    return process


@pytest.mark.slow
def test_a_busy_rank_and_a_short_outage_raise_no_alarm_even_on_paths_that_were_not_probed(new_lab, hello):
    lab = new_lab(nodes=4)
    process = start_paused(lab, hello)
    lab.admin("switch", "ip link set n2-ib0 nomaster")
    (lab.work / "go").touch()
    assert eventually(lambda: lab.processes("moor-agent prober"), 60), "no rank reported a stalled path"
    lab.admin("switch", "sleep 6; ip link set n2-ib0 master fabric")
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")
