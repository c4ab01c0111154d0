"""A network that fails under a running job is named once, and one that is only slow to answer is not."""

import re
import time

import pytest

from lab import drop, eventually, the_message
from system_log import SystemLog
from watching import PROGRAM, await_heartbeats, job_id, read_until, stage, start_watched

slow = pytest.mark.slow

# With no interface named, the management network stands by.
on_one_rail_and_two = pytest.mark.parametrize("iface", ["ib0", ""])


@pytest.fixture(scope="session")
def watched(binary):
    return binary(PROGRAM)


def row_of(message, node):
    [row] = re.findall(rf"^  {node}  .*", message, re.MULTILINE)
    return " ".join(row.split())


def finish_quietly(lab, process):
    (lab.work / "enough").touch()
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize("fault, words", [
    ("unplugged", "has no carrier"),
    pytest.param("switched off", "has been switched off", marks=slow),
    pytest.param("no address", "has lost its address 10.2.0.2", marks=slow),
    pytest.param("silent", "has fallen silent", marks=slow),
    pytest.param("one way", "has fallen silent", marks=slow),
])
def test_a_dead_link_ends_the_job_with_both_ends_named_and_logged(new_lab, watched, fault, words):
    lab = new_lab(nodes=3)
    with SystemLog(lab) as log:
        process = start_watched(lab, watched, "talk", "never", each=2, MOOR_LINK_TIMEOUT="4",
                                MOOR_SYSLOG=log.path)
        await_heartbeats(lab)
        stage(lab, fault, "n2")
        job = lab.finish(process)
        [entry] = log.entries()
        blamed = [(port["node"], port["port"]) for port in log.history()["ports"]]
    message = the_message(job)
    assert job.returncode == 1
    assert re.match(rf"moor: ib0 on n2 {words}; after \d+ s, the job has been ended\n", message), message
    assert row_of(message, "n2").startswith("n2 ranks 2-3 ib0 10.2.0.2 ")
    assert re.search(r"\n  n[13]  ranks (0-1|4-5)  ib0  10.2.0.[13]  is up", message), message
    assert fault != "unplugged" or "counters that rose: carrier_" in row_of(message, "n2")
    assert "likely cause: " in message and "try: " in message
    assert entry.startswith("<11>moor[") and f"ib0 on n2 {words}" in entry and "\n" not in entry
    assert blamed == [("n2", "ib0")]


@slow
def test_silent_loss_is_found_while_no_rank_sends(new_lab, watched):
    lab = new_lab()
    process = start_watched(lab, watched, "late", "never", mpi="moor", MOOR_LINK_TIMEOUT="3")
    await_heartbeats(lab)
    stage(lab, "silent", "n2")
    job = lab.finish(process)
    assert job.returncode == 1 and "nothing passes between ib0 on n1 and ib0 on n2" in the_message(job)


@pytest.mark.parametrize("call", ["allreduce", pytest.param("recv", marks=slow)])
def test_a_program_that_asked_for_errors_gets_one_and_can_finalize(new_lab, watched, call):
    lab = new_lab()
    process = start_watched(lab, watched, "errors", call, each=2, MOOR_LINK_TIMEOUT="3")
    stage(lab, "switched off", "n2")
    job = lab.finish(process)
    assert job.returncode == 0 and "MPI calls now return errors" in the_message(job)
    lines = job.stdout.splitlines()
    assert len(lines) == 4
    assert all(re.fullmatch("4 later failures after .*ib0 on n2 has been switched off", line)
               for line in lines), lines


@slow
@pytest.mark.parametrize("has_heartbeats", [True, False])
def test_a_node_that_vanishes_is_named_in_seconds_though_nobody_sends_to_it(new_lab, watched, has_heartbeats):
    lab = new_lab(nodes=3)
    if not has_heartbeats:
        drop(lab, "n2", "meta l4proto udp")
    process = start_watched(lab, watched, "late", "never", MOOR_LINK_TIMEOUT="12")
    time.sleep(1)
    lab.admin("switch", "ip link set n2-ib0 nomaster; ip link set n2-eno2 nomaster")
    errors = read_until(process.stderr, lambda text: "try:" in text, 30)
    lab.admin("switch", "ip link set n2-eno2 master mgmt")
    warning, verdict = re.findall(r"^moor: .*(?:\n  .*)*", errors, re.MULTILINE)
    assert re.fullmatch(r"moor: n2 has vanished: .* unless it is back within \d+ s", warning)
    assert "n2 has vanished" in verdict and "the job has been ended" in verdict
    assert row_of(verdict, "n2") == "n2 rank 1 ib0 10.2.0.2 its agent does not answer"
    assert lab.finish(process).returncode != 0


@slow
def test_a_node_that_is_cut_off_from_everything_ends_its_own_ranks(new_lab, watched):
    lab = new_lab()
    process = start_watched(lab, watched, "late", "never", MOOR_LINK_TIMEOUT="3")
    await_heartbeats(lab)
    lab.admin("switch", "ip link set n2-ib0 nomaster; ip link set n2-eno2 nomaster")
    assert eventually(lambda: not lab.processes("^/.*/watched ", "n2"), 40)
    lab.admin("switch", "ip link set n2-eno2 master mgmt")
    assert lab.finish(process).returncode != 0


def flap(lab, fault):
    stage(lab, fault, "n2")
    time.sleep(2)
    stage(lab, fault, "n2", mend=True)


def test_a_flap_of_two_seconds_raises_no_alarm(new_lab, watched):
    lab = new_lab()
    process = start_watched(lab, watched, "talk", "enough")
    flap(lab, "unplugged")
    finish_quietly(lab, process)


@slow
def test_a_silence_of_two_seconds_costs_at_most_new_connections(new_lab, watched):
    lab = new_lab()
    process = start_watched(lab, watched, "talk", "enough")
    flap(lab, "silent")
    (lab.work / "enough").touch()
    job = lab.finish(process)
    assert job.returncode == 0
    assert re.fullmatch(r"(moor: .*ib0.*; traffic continues on new connections\n)?", job.stderr)


@slow
@pytest.mark.parametrize("victims", ["^/.*/watched ", "moor-agent agent", "^/.*/watched |moor-agent agent"])
@on_one_rail_and_two
def test_processes_that_are_stopped_on_one_node_raise_no_alarm(new_lab, watched, victims, iface):
    lab = new_lab(nodes=3)
    process = start_watched(lab, watched, "talk", "enough", MOOR_LINK_TIMEOUT="3", MOOR_STALL_REPORT="2",
                            MOOR_IFACE=iface)
    await_heartbeats(lab)
    lab.kill(victims, "n2", "STOP")
    time.sleep(10)
    lab.kill(victims, "n2", "CONT")
    time.sleep(2)
    finish_quietly(lab, process)


@slow
@on_one_rail_and_two
def test_a_suspended_job_raises_no_alarm(new_lab, watched, iface):
    lab = new_lab(nodes=3)
    process = start_watched(lab, watched, "talk", "enough", MOOR_LINK_TIMEOUT="3", MOOR_STALL_REPORT="2",
                            MOOR_IFACE=iface)
    job = job_id(lab)
    lab.admin("head", f"scontrol suspend {job}")
    assert eventually(lambda: lab.admin("head", f"ps -o stat= {process.ids[1]}").startswith("T"))
    time.sleep(12)
    lab.admin("head", f"scontrol resume {job}")
    time.sleep(3)
    finish_quietly(lab, process)


@slow
@pytest.mark.parametrize("is_there_from_start", [True, False])
@on_one_rail_and_two
def test_a_firewall_that_drops_only_heartbeats_raises_no_alarm(new_lab, watched, is_there_from_start, iface):
    lab = new_lab()
    if is_there_from_start:
        drop(lab, "n2", "meta l4proto udp")
    process = start_watched(lab, watched, "talk", "enough", MOOR_LINK_TIMEOUT="8", MOOR_IFACE=iface)
    if not is_there_from_start:
        await_heartbeats(lab, rails=1 if iface else 2)
        drop(lab, "n2", "meta l4proto udp")
    time.sleep(12)
    finish_quietly(lab, process)


@slow
def test_a_path_that_passes_only_the_heartbeats_ends_the_job(new_lab, watched):
    lab = new_lab()
    process = start_watched(lab, watched, "talk", "never", MOOR_LINK_TIMEOUT="3")
    drop(lab, "n2", "iifname ib0 meta l4proto tcp")
    job = lab.finish(process)
    assert job.returncode == 1 and "firewall" in the_message(job)
    assert row_of(the_message(job), "n2").startswith("n2 rank 1 ib0 10.2.0.2 is up")


@slow
def test_a_busy_rank_raises_no_alarm_where_probes_and_heartbeats_are_both_udp(new_lab, hello):
    lab = new_lab(nodes=4)
    process = lab.start_srun("--moor-provider=udp;ofi_rxd", "-N4", hello,
                             "until=enough", MOOR_LINK_TIMEOUT="3")
    read_until(process.stdout, lambda text: text.count("\n") == 4)
    time.sleep(14)  # for the start's proof to run out, and the path to be suspected again
    finish_quietly(lab, process)


@slow
def test_a_node_whose_task_ends_before_the_hub_answers_does_not_leave_the_others_waiting(new_lab, hello):
    lab = new_lab()
    drop(lab, "n2", "tcp dport 16000-16099", hook="output")
    script = f"[ $SLURM_PROCID = 0 ] && exec {hello}; touch ended"
    process = lab.start("srun", "--quiet", "--mpi=moor", "-N2", "sh", "-c", script, MOOR_PORTS="16000-16099")
    assert eventually(lambda: lab.processes("moor-agent agent", "n2"))
    if eventually((lab.work / "ended").exists, 2):
        lab.kill("moor-agent agent", "n2")  # as Slurm does where it tracks a step by its cgroup
    lab.admin("n2", "nft delete table inet wall")
    job = lab.finish(process, 20)
    assert job.returncode != 0 and "rank 1 on n2" in the_message(job)
