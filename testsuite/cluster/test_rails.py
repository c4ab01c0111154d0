"""Jobs with several rails use them all, and finish right when some of them fail."""

import re
import time

import pytest

from lab import drop, eventually
from rails import SHORT, add_second_fabric, carriers, damage, running
from watching import await_heartbeats

slow = pytest.mark.slow


@pytest.fixture(scope="session")
def mixed(binary):
    return binary("testsuite/cluster/programs/mixed.c", "-O2")


@pytest.fixture
def two_fabrics(new_lab):
    def start(crossing=True, **options):
        lab = new_lab(**options)
        add_second_fabric(lab, crossing)
        return lab

    return start


def listeners(lab, node):
    """The addresses at which the node's ranks have endpoints."""
    lines = lab.admin(node, "ss -Hltnp").splitlines()
    return {line.split()[3].split(":")[0] for line in lines if '"mixed"' in line and "slurm" not in line}


def test_a_job_moves_to_its_standby_and_back_and_says_so(new_lab, mixed):
    lab = new_lab()
    job = running(lab, mixed, "--ntasks-per-node=2", **SHORT)
    assert (carriers(job), listeners(lab, "n1")) == ({"ib0"}, {"10.2.0.1"})

    repair = damage(lab, "unplugged", "n2", "ib0")
    job.says("traffic continues")
    assert carriers(job) == {"eno2"}
    number = lab.run("squeue", "-h", "-o", "%i").stdout.strip()
    assert job.lines()[0] in lab.run(lab.installation / "bin/moorctl", "status", number).stdout

    repair()
    job.says("works again")
    assert (carriers(job), listeners(lab, "n1")) == ({"ib0"}, {"10.2.0.1"})
    assert job.finish() == ["ib0 on n2 has no carrier; traffic continues on eno2",
                            "ib0 on n2 works again, and the job has taken it back"]


@pytest.mark.parametrize("crossing", [False, pytest.param(True, marks=slow)])
def test_rails_that_fail_in_turn_leave_the_job_on_the_last(two_fabrics, mixed, crossing):
    lab = two_fabrics(crossing)
    job = running(lab, mixed)
    assert carriers(job) == {"ib0", "ib1"}
    damage(lab, "down", "n1", "ib0")
    assert carriers(job) == {"ib1"}
    damage(lab, "unplugged", "n2", "ib1")
    assert carriers(job) == {"eno2"}
    assert job.finish() == ["ib0 on n1 has been switched off; traffic continues on ib1",
                            "ib1 on n2 has no carrier; traffic continues on eno2"]


@pytest.mark.parametrize("fault", ["down", pytest.param("silent", marks=slow)])
def test_messages_that_are_lost_during_finalize_are_sent_again(new_lab, mixed, fault):
    lab = new_lab()
    overruled = {"FI_TCP_IFACE": "ib0", "FI_NET_IFACE": "ib0"}
    job = running(lab, mixed, "--moor-iface=ib0,eno2", **overruled)
    job.file("hold").touch()
    job.file("stop").touch()
    assert job.process.stdout.readline()
    await_heartbeats(lab, rails=2)
    damage(lab, fault, "n2", "ib0")
    job.file("hold").unlink()
    [line] = job.finish()
    assert "ib0" in line and line.endswith("traffic continues on eno2")


@slow
@pytest.mark.parametrize("provider", ["net,tcp", "tcp;ofi_rxm"])
@pytest.mark.parametrize("fault, node", [("down", "n1"), ("down", "n2"), ("unplugged", "n2"),
                                         ("silent", "n2"), ("one-way", "n1")])
def test_a_job_outlives_each_kind_of_fault_and_takes_the_rail_back(two_fabrics, mixed, fault, node, provider):
    lab = two_fabrics(nodes=3)
    job = running(lab, mixed, "--ntasks-per-node=2", f"--moor-provider={provider}", "--moor-iface=ib*",
                  MOOR_LINK_TIMEOUT="8")
    await_heartbeats(lab, rails=2)
    repair = damage(lab, fault, node, "ib0")
    job.says(f"ib0.* {node}.*; traffic continues on ib1")
    assert carriers(job, node) == {"ib1"}
    repair()
    job.says("taken it back")
    assert carriers(job, node) == {"ib0", "ib1"}
    assert len(job.finish()) == 2


@pytest.mark.parametrize("provider", [pytest.param("net,tcp", marks=slow), "tcp;ofi_rxm"])
def test_a_rail_is_left_with_a_large_message_half_received(new_lab, mixed, provider):
    lab = new_lab()
    job = running(lab, mixed, f"--moor-provider={provider}", rest=0)
    lab.admin("switch", "tc qdisc add dev n2-ib0 root tbf rate 8mbit burst 32k latency 100ms")
    before = lab.bytes_sent("n1", "ib0")
    assert eventually(lambda: lab.bytes_sent("n1", "ib0") > before + 200_000)
    damage(lab, "down", "n1", "ib0")
    job.says("traffic continues on eno2")
    job.goes_on()
    assert len(job.finish()) == 1


@slow
def test_a_flapping_link_is_left_once_and_held_back_for_longer(two_fabrics, mixed):
    lab = two_fabrics()
    job = running(lab, mixed, **SHORT)
    for _ in range(4):
        repair = damage(lab, "unplugged", "n2", "ib0")
        # The kernel may put off a link event for a second, and drop it if the link is back by then.
        assert eventually(lambda: lab.admin("n2", "cat /sys/class/net/ib0/operstate") != "up\n")
        job.goes_on()
        time.sleep(0.3)
        repair()
        time.sleep(0.3)
    steady_since = time.monotonic()
    job.says("taken it back")
    assert time.monotonic() - steady_since > 3  # it would be 1 s after a single fault
    assert carriers(job) == {"ib0", "ib1"}
    assert len(job.finish()) == 2


@slow
def test_a_job_with_no_rail_left_ends_with_the_diagnosis_of_the_last(two_fabrics, mixed):
    lab = two_fabrics()
    job = running(lab, mixed, "--moor-iface=ib*", **SHORT)
    damage(lab, "unplugged", "n2", "ib0")
    job.says("traffic continues on ib1")
    damage(lab, "unplugged", "n2", "ib1")
    ending = job.end()
    assert ending.returncode != 0
    assert re.search("^moor: ib1 on n2 has no carrier.*the job has been ended", ending.stderr, re.MULTILINE)


@slow
def test_a_pair_that_heartbeats_do_not_cover_takes_the_standby(new_lab, mixed):
    lab = new_lab(nodes=6)
    drop(lab, "n3", "ip saddr 10.2.0.1")
    drop(lab, "n1", "ip saddr 10.2.0.3")
    [line] = running(lab, mixed).finish()
    assert "n1" in line and "n3" in line and line.endswith("traffic continues on eno2")


@slow
def test_losing_only_the_heartbeats_of_every_rail_ends_nothing(new_lab, mixed):
    lab = new_lab()
    job = running(lab, mixed, rest=100, MOOR_LINK_TIMEOUT="10")
    time.sleep(2)
    drop(lab, "n2", "meta l4proto udp")
    time.sleep(16)
    job.goes_on()
    job.finish()


@slow
def test_a_rank_that_hangs_in_the_provider_during_a_move_ends_the_job(new_lab, mixed, fabric_double, publish):
    lab = new_lab()
    stuck = publish(fabric_double("stuck.c", "libstuck.so")) / "libstuck.so"
    job = running(lab, mixed, "env", f"LD_PRELOAD={stuck}", MOOR_LINK_TIMEOUT="3")
    (lab.work / "stuck").touch()
    damage(lab, "unplugged", "n2", "ib0")
    ending = job.end()
    assert ending.returncode != 0 and "cannot change rails" in ending.stderr


@slow
def test_a_standby_that_fails_its_proof_is_not_used_and_not_mentioned(new_lab, mixed):
    lab = new_lab()
    drop(lab, "n2", "ip saddr 10.1.0.1 tcp dport 12000-12999", verdict="reject with tcp reset")
    job = running(lab, mixed, **SHORT)
    damage(lab, "unplugged", "n2", "ib0")
    ending = job.end()
    assert ending.returncode != 0 and "the job has been ended" in ending.stderr
    assert "eno2" not in ending.stderr


@slow
@pytest.mark.parametrize("rails", ["ib0", "ib0,eno2"])
def test_a_connection_that_is_reset_during_finalize_is_outlived(new_lab, mixed, rails):
    lab = new_lab()
    job = running(lab, mixed, f"--moor-iface={rails}")
    job.file("hold").touch()
    job.file("stop").touch()
    assert job.process.stdout.readline()
    repair = damage(lab, "reset", "n2", "ib0")
    job.file("hold").unlink()
    assert eventually(lambda: not lab.admin("n1", "ss -Htn state established dst 10.2.0.2"))
    repair()
    job.finish()


def test_a_job_with_device_buffers_moves_to_its_standby_and_back(new_lab, mixed, publish, mirror, stand_in):
    lab = new_lab()
    preload = f"LD_PRELOAD={publish(stand_in / 'libcuda.so.1')}:{publish(mirror)}"
    job = running(lab, mixed, "--ntasks-per-node=2", "env", preload, MIRROR_MEMORY="device", **SHORT)
    repair = damage(lab, "unplugged", "n2", "ib0")
    job.says("traffic continues")
    assert carriers(job) == {"eno2"}
    repair()
    job.says("works again")
    assert carriers(job) == {"ib0"}
    ended = job.stop()
    assert ended.returncode == 0, ended.stderr
    assert len(re.findall(r"^mirrored [1-9]", ended.stdout, re.MULTILINE)) == 4
