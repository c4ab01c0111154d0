"""Jobs outlive links that are neither up nor down, whatever their ranks and their relatives do."""

import re

import pytest

from lab import drop, eventually
from rails import SHORT, Mixed, add_second_fabric, carriers, connections, damage, damage_for, running

slow = pytest.mark.slow

PATIENCE = 30

# The longest pauses that a job may have, in seconds.
AFTER_A_RESET = 5
AFTER_ANY_FAULT = 10

SMALL, MEDIUM, LARGE = "words=1", "words=5000", "words=50000"
ONE_RAIL, WITH_STANDBY = "ib0", "ib0,eno2"

RECONNECTED = r"ib0.*; traffic continues on new connections$"
MOVED = r"ib0.*; traffic continues on eno2$"
TAKEN_BACK = r"works again, and the job has taken it back$"

# New connections cure these faults. The others need another rail.
OF_CONNECTIONS = ["reset", "dead flows", "half-dead flows"]


@pytest.fixture(scope="session")
def programs(binary):
    return lambda name: binary(f"testsuite/cluster/programs/{name}.c", "-O2")


@pytest.fixture
def start(new_lab, programs):
    """start("poll", rails=ONE_RAIL) gives a job of laps.c that is under way, by default in a new lab."""

    def start_job(*words, program="laps", rails=WITH_STANDBY, options=(), lab=None, **settings):
        return running(lab or new_lab(), programs(program), *options, words=words, patience=PATIENCE,
                       MOOR_IFACE=rails, **settings)

    return start_job


def cases(*rows, quick=None):
    """All are slow but the one that is named."""
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    return [pytest.param(*row, marks=[] if quick in (row, row[0]) else slow) for row in rows]


def rails_for(fault):
    """No more than the job needs."""
    return ONE_RAIL if fault in OF_CONNECTIONS else WITH_STANDBY


def strike(job, fault, node="n2"):
    """Stages the fault, for good unless it is a reset, and waits until the job is past it."""
    if fault == "reset":
        repair = damage_for(0.5, job.lab, fault, node, "ib0")
    else:
        repair = damage(job.lab, fault, node, "ib0")
    job.goes_on()
    return repair


def finish_in_time(job, fault):
    lines = job.finish()
    assert job.longest_round < (AFTER_A_RESET if fault == "reset" else AFTER_ANY_FAULT), lines
    return lines


def outlive(job, fault, node="n2"):
    """The job must take the mildest remedy, and say so. Gives its lines."""
    strike(job, fault, node)
    job.says(RECONNECTED if fault in OF_CONNECTIONS else MOVED)
    lines = finish_in_time(job, fault)
    assert fault not in OF_CONNECTIONS or len(lines) == 1, lines
    return lines


@pytest.mark.parametrize("fault, length, rails", cases(
    *((fault, length, WITH_STANDBY) for fault in ("dead flows", "half-dead flows")
      for length in (SMALL, LARGE)),
    ("dead flows", MEDIUM, ONE_RAIL), ("half-dead flows", LARGE, ONE_RAIL),
    quick=("half-dead flows", SMALL, WITH_STANDBY)))
def test_a_connection_that_falls_silent_is_replaced_on_the_same_rail(start, fault, length, rails):
    outlive(start(length, rails=rails), fault)


@pytest.mark.parametrize("length, node", cases((SMALL, "n2"), (MEDIUM, "n1"), (LARGE, "n1"), (LARGE, "n2"),
                                               quick=SMALL))
def test_a_job_on_one_rail_outlives_a_reset(start, length, node):
    outlive(start(length, rails=ONE_RAIL), "reset", node)


@pytest.mark.parametrize("fault", cases("reset", "dead flows", "silent", quick="reset"))
def test_a_program_that_polls_and_sleeps_recovers_as_soon_as_one_that_waits(start, fault):
    job = start("poll")
    strike(job, fault)
    if fault != "reset":  # one between two polls may lose nothing, and the provider then reconnects alone
        job.says("ib0.*; traffic continues on")
    finish_in_time(job, fault)


@pytest.mark.parametrize("resets, length, rails", cases(
    (10, SMALL, ONE_RAIL), (40, SMALL, WITH_STANDBY), (40, LARGE, ONE_RAIL), quick=10))
def test_no_number_of_resets_ends_a_job_or_fills_its_output(start, resets, length, rails):
    job = start(length, rails=rails, rest=1)
    nics = rails.split(",")  # on all of them, since resets in a row move the job to its standby
    repairs = [damage(job.lab, "stray resets", "n2", nic) for nic in nics]

    def resets_so_far():
        job.goes_on()
        return sum(map(int, re.findall(r"counter packets (\d+)", job.lab.admin("n2", "nft list ruleset"))))

    assert eventually(lambda: resets_so_far() >= resets, PATIENCE + resets), job.lines()
    for repair in repairs:
        repair()
    job.goes_on()
    lines = finish_in_time(job, "stray resets")
    assert lines and sum(bool(re.search(RECONNECTED, line)) for line in lines) <= 1, lines


@pytest.mark.parametrize("fault, length, node", cases(
    ("lossy", "words=12500", "n2"), ("lossy", LARGE, "n1"), ("throttled", LARGE, "n2"),
    quick=("lossy", "words=12500", "n2")))
def test_a_path_that_is_far_too_slow_is_named_and_left(start, fault, length, node):
    job = start(length)
    damage(job.lab, fault, node, "ib0")
    job.says(MOVED)
    assert carriers(job) == {"eno2"}
    finish_in_time(job, fault)


@slow
@pytest.mark.parametrize("fault, settings", [("throttled", {}), ("lossy", {"percent": 15})])
def test_a_slow_path_is_named_and_kept_where_there_is_no_other(start, fault, settings):
    job = start(LARGE, rails=ONE_RAIL)
    repair = damage(job.lab, fault, "n2", "ib0", **settings)
    job.says("^(?!.*new connections).*ib0")
    job.goes_on()
    repair()
    job.goes_on()
    assert not any("eno2" in line for line in job.finish())


@slow
def test_a_slow_path_is_not_left_for_a_standby_that_is_slower(start):
    job = start(LARGE)
    job.lab.admin("switch", "tc qdisc add dev n2-eno2 root tbf rate 2mbit burst 32k latency 100ms")
    damage(job.lab, "throttled", "n2", "ib0")
    job.says("ib0")
    assert eventually(lambda: carriers(job) == {"ib0"}, 2 * PATIENCE), job.lines()
    job.finish()


@slow
@pytest.mark.parametrize("length", [SMALL, LARGE])
@pytest.mark.parametrize("node", ["n1", "n2"])
def test_a_port_that_hears_nothing_is_left(start, node, length):
    outlive(start(length), "one-way", node)


@pytest.mark.parametrize("child, fault", cases(
    ("popen", "unplugged"), ("fork", "unplugged"), ("popen", "reset"), ("fork", "reset"),
    ("fork", "dead flows"), quick=("popen", "unplugged")))
def test_a_child_process_is_no_obstacle_and_gets_no_healthy_port_blamed(start, child, fault):
    lines = outlive(start(child, LARGE, rails=rails_for(fault)), fault)
    assert fault != "unplugged" or lines == ["ib0 on n2 has no carrier; traffic continues on eno2"]


@slow
@pytest.mark.parametrize("child", ["popen", "fork"])
def test_a_rank_with_a_child_process_takes_its_port_back(start, child):
    job = start(child, LARGE, **SHORT)
    strike(job, "unplugged")()
    job.says(TAKEN_BACK)
    assert eventually(lambda: carriers(job) == {"ib0"})
    assert len(job.finish()) == 2


@slow
@pytest.mark.parametrize("provider_rma", ["off", "on"])
@pytest.mark.parametrize("fault", ["reset", "dead flows", "one-way"])
def test_no_access_to_a_window_is_lost_or_repeated(start, fault, provider_rma):
    outlive(start("window", LARGE, rails=rails_for(fault), MOOR_PROVIDER_RMA=provider_rma), fault)


@slow
@pytest.mark.parametrize("length, provider_rma", [(SMALL, "off"), (LARGE, "off"), (LARGE, "on")])
@pytest.mark.parametrize("fault", ["reset", "dead flows", "silent"])
def test_a_passive_target_recovers_with_no_call_of_its_own(start, fault, length, provider_rma):
    outlive(start("target", length, program="absent", rails=rails_for(fault), MOOR_PROVIDER_RMA=provider_rma),
            fault)


@slow
@pytest.mark.parametrize("length", [SMALL, MEDIUM])
@pytest.mark.parametrize("fault", ["reset", "dead flows", "silent"])
def test_a_lost_message_is_sent_again_while_its_sender_computes(start, fault, length):
    outlive(start("sender", length, program="absent", rails=rails_for(fault)), fault, "n1")


@slow
@pytest.mark.parametrize("fault", ["reset", "dead flows", "silent", "lossy"])
def test_ofi_rxm_recovers_too(start, fault):
    outlive(start(LARGE, rails=rails_for(fault), MOOR_PROVIDER="tcp;ofi_rxm"), fault)


@slow
@pytest.mark.parametrize("fault", ["reset", "dead flows", "lossy"])
def test_many_pairs_recover_at_once_with_all_kinds_of_traffic(start, new_lab, fault):
    lab = new_lab(nodes=3)
    job = start(program="mixed", lab=lab, options=["--ntasks-per-node=2"], rails=rails_for(fault))
    strike(job, fault)
    job.says(RECONNECTED if fault in OF_CONNECTIONS else MOVED)
    finish_in_time(job, fault)


@slow
@pytest.mark.parametrize("fault", ["reset", "dead flows", "unplugged", "silent"])
def test_ranks_that_a_firewall_lets_exchange_no_datagrams_still_recover(start, new_lab, fault):
    lab = new_lab()
    for node in lab.nodes:
        drop(lab, node, "iifname != lo meta l4proto udp")
    outlive(start(MEDIUM, lab=lab, rails=rails_for(fault)), fault)


@pytest.mark.parametrize("fault", cases("unplugged", "silent", "reset", "dead flows", quick="unplugged"))
def test_a_job_that_has_spawned_recovers_with_its_children(start, fault):
    job = start("spawn=2", LARGE, rails=rails_for(fault))
    assert not any("moor-agent" in holder for _, _, holder in connections(job.lab, "n2", "ib0"))
    strike(job, fault)
    job.says(RECONNECTED if fault in OF_CONNECTIONS else MOVED)
    finish_in_time(job, fault)


@slow
def test_relatives_that_a_firewall_lets_exchange_no_datagrams_end_after_a_reset_and_say_why(start, new_lab):
    lab = new_lab()
    drop(lab, "n2", "iifname != lo meta l4proto udp")
    mpiexec = ["salloc", "--quiet", "-N2", lab.installation / "bin/mpiexec", "-n", 1]
    job = start("spawn=2", "host=n2", lab=lab, launcher=mpiexec, rails=ONE_RAIL, **SHORT)
    damage_for(0.5, lab, "reset", "n2", "ib0")
    ending = job.end()
    assert ending.returncode != 0 and "a firewall drops UDP" in ending.stderr


@slow
@pytest.mark.parametrize("fault", ["unplugged", "silent", "reset"])
@pytest.mark.parametrize("parents, hosts", [(2, "n3"), (1, "n2,n3"), (1, "n3")],
                         ids=["children on one node", "parent on one node", "each on one node"])
def test_relatives_recover_though_a_job_alone_would_need_no_network(start, new_lab, parents, hosts, fault):
    lab = new_lab(nodes=3)
    mpiexec = ["salloc", "--quiet", "-N3", lab.installation / "bin/mpiexec", "-n", parents]
    job = start("spawn=2", f"host={hosts}", LARGE, lab=lab, launcher=mpiexec, rails=rails_for(fault))
    strike(job, fault, "n3")
    job.says(RECONNECTED if fault in OF_CONNECTIONS else MOVED)
    finish_in_time(job, fault)


@slow
@pytest.mark.parametrize("fault", ["unplugged", "silent", "reset", "dead flows"])
@pytest.mark.parametrize("servers, clients", [("n1", "n2"), ("n1,n3", "n2,n4")])
def test_jobs_that_have_connected_recover_together(new_lab, programs, servers, clients, fault):
    lab = new_lab(nodes=len(f"{servers},{clients}".split(",")))

    def start_on(nodes, role):
        return Mixed(lab, programs("laps"), f"-N{len(nodes.split(','))}", f"-w{nodes}", words=[role, LARGE],
                     patience=PATIENCE, MOOR_IFACE=rails_for(fault))

    server = start_on(servers, "accept")
    port = server.file("port")
    assert eventually(lambda: port.exists() and port.read_text(), PATIENCE), server.lines()
    client = start_on(clients, f"connect={port}")
    server.goes_on()
    strike(server, fault)
    remedy = RECONNECTED if fault in OF_CONNECTIONS else MOVED
    assert eventually(lambda: any(re.search(remedy, line) for line in server.lines() + client.lines()),
                      PATIENCE), server.errors + client.errors
    finish_in_time(server, fault)
    client.finish()


@slow
@pytest.mark.parametrize("nic, before, after", [("ib0", {"eno2"}, {"ib0"}), ("ib1", {"ib0"}, {"ib0", "ib1"})])
def test_a_nic_that_was_unplugged_at_the_start_is_used_once_it_works(start, new_lab, nic, before, after):
    lab = new_lab()
    if nic == "ib1":
        add_second_fabric(lab)
    repair = damage(lab, "unplugged", "n2", nic)
    assert eventually(lambda: lab.admin("n2", f"cat /sys/class/net/{nic}/operstate") != "up\n")
    job = start(LARGE, lab=lab, rails="", **SHORT)
    assert carriers(job) == before
    repair()
    job.says(f"^{nic} works now, and the job has taken it into use$")
    assert eventually(lambda: carriers(job) == after)
    ending = job.stop()
    assert ending.returncode == 0 and float(ending.stdout) < AFTER_ANY_FAULT, ending.stderr
