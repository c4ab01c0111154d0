"""Networks and providers that do not work: the job takes the next one or stops, and says why once."""

import re

import pytest

from lab import drop
from networks import exchange, on_both, quietly_on, refusal, report, warning

slow = pytest.mark.slow


def seconds_probing(job):
    """By the probes' own account, which a busy machine does not stretch."""
    rounds = report(job, must_run=False)["job"]["rounds"]
    waits = ([probe["waited_ms"] for vote in one["votes"] for probe in vote["probes"]] for one in rounds)
    return sum(map(max, waits)) / 1000


def test_the_same_build_takes_efa_where_there_is_one(lab, hello, faulty):
    job = exchange(lab, hello, "--moor-explain=json", "--ntasks-per-node=2", **faulty, FAULTY_NAME="efa",
                   FAULTY_CARD="eno2")
    assert (report(job)["provider"], report(job)["message"], job.carriers) == ("efa", "", {"eno2"})


QUICK_FAULTS = [("domain", "fail"), ("enable", "crash"), ("send", "fail"), ("getinfo", "crash"),
                ("endpoint", "hang")]
FAULTS = [pytest.param(stage, action, marks=[] if (stage, action) in QUICK_FAULTS else [slow])
          for stage in ("getinfo", "fabric", "domain", "av_open", "cq_open", "endpoint", "enable", "send")
          for action in ("fail", "crash", "hang")
          if (stage, action) != ("getinfo", "fail")]  # which is only a node without the card


@pytest.mark.parametrize("stage, action", FAULTS)
def test_a_provider_that_breaks_on_one_node_costs_only_itself(lab, hello, faulty, stage, action):
    job = exchange(lab, hello, **faulty, FAULTY_NAME="efa", FAULTY_CARD="eno2", FAULTY_STAGE=stage,
                   FAULTY_ACTION=action, FAULTY_NODE="n2")
    message = warning(job, "ib0")
    assert re.match("moor: (falling back to|using) (net|tcp) on ib0", message)
    assert "efa" in message and "n2" in message and not re.search(r"of n(1|\[)", message)
    assert {"fail": f"fi_{stage}", "crash": "crashed", "hang": "hung"}[action] in message


@pytest.mark.parametrize("stage, action, seen", [
    ("tsend", "damage", "a large tagged transfer delivered other bytes than were sent"),
    ("readmsg", "fail", "packets pass, but a one-sided RDMA read failed: Permission denied"),
    pytest.param("tsend", "lose", "packets pass, but a large tagged transfer had not finished", marks=slow),
    pytest.param("readmsg", "lose", "packets pass, but a one-sided RDMA read had not finished", marks=slow)])
def test_a_provider_that_carries_only_packets_is_passed_over_with_the_operation_named(lab, hello, faulty,
                                                                                      stage, action, seen):
    job = exchange(lab, hello, **faulty, FAULTY_NAME="efa", FAULTY_CARD="eno2", FAULTY_STAGE=stage,
                   FAULTY_ACTION=action, FAULTY_NODE="n2")
    message = warning(job, "ib0")
    assert seen in message and "--capture" in message and "MTU" not in message
    assert ("MOOR_PROVIDER_RMA=off" in message) == (stage == "readmsg")


@slow
def test_a_job_that_makes_no_rdma_reads_is_not_probed_with_one(lab, hello, faulty):
    job = exchange(lab, hello, **faulty, FAULTY_NAME="efa", FAULTY_CARD="eno2", FAULTY_STAGE="readmsg",
                   FAULTY_ACTION="fail", MOOR_PROVIDER_RMA="off")
    assert quietly_on(job) == {"eno2"}


@slow
def test_a_prober_that_hangs_as_it_closes_is_killed_and_the_job_goes_on(lab, hello, faulty):
    job = exchange(lab, hello, **faulty, FAULTY_NAME="efa", FAULTY_CARD="eno2", FAULTY_CLOSE="hang")
    assert quietly_on(job) == {"eno2"}


def test_a_provider_that_crashes_as_it_is_put_away_is_not_held_against_the_next(lab, hello, faulty):
    job = exchange(lab, hello, **faulty, FAULTY_NAME="efa", FAULTY_CARD="eno2", FAULTY_STAGE="domain",
                   FAULTY_ACTION="fail", FAULTY_NODE="n2", FAULTY_CLOSE="crash")
    assert re.match("moor: falling back to (net|tcp) on ib0", warning(job, "ib0"))


def test_a_provider_that_takes_libfabric_with_it_as_it_loads_ends_the_job(lab, hello, faulty):
    job = exchange(lab, hello, **faulty, FAULTY_STAGE="load", FAULTY_ACTION="crash", FAULTY_NODE="n2")
    assert "on n2" in refusal(job)


def test_a_job_does_not_fall_back_beyond_the_provider_that_it_selected(lab, hello, faulty):
    job = exchange(lab, hello, "--moor-provider=faulty", **faulty, FAULTY_STAGE="endpoint",
                   FAULTY_ACTION="fail")
    assert "n[1-2] cannot open an endpoint on any network allowed by --moor-provider=faulty" in refusal(job)


@pytest.mark.parametrize("cut, words", [
    ("ip link set n2-ib0 down", "ib0 has no carrier on n2"),
    ("ip link set n2-ib0 nomaster", "does not answer ARP"),
    pytest.param("ip link set n1-ib0 down; ip link set n2-ib0 down", "no carrier on n[1-2]", marks=slow),
    pytest.param("ip link set fabric down", "does not answer ARP", marks=slow)])
def test_an_unplugged_fabric_is_left_or_with_fallback_off_stops_the_job(new_lab, hello, cut, words):
    lab = new_lab()
    lab.admin("switch", cut)
    message = warning(exchange(lab, hello), "eno2")
    assert words in message and "n2" in message.replace("n[1-2]", "n2")
    if "carrier" in words:
        lab.plugstack("fallback=no")
        assert words in refusal(exchange(lab, hello))


def test_a_switch_that_loses_large_packets_is_blamed_on_the_mtu(new_lab, hello):
    lab = new_lab()
    lab.admin("switch", "ip link set n2-ib0 mtu 1400")
    on_both(lab, "ip link set ib0 gso_max_segs 1")  # or a veth passes a whole burst as one packet
    assert "an MTU mismatch: ib0 has MTU 2044" in warning(exchange(lab, hello), "eno2")


@pytest.mark.parametrize("verdict, seen", [
    ("drop", "timed out after 3 s; the neighbour answers ARP"),
    pytest.param("reject with tcp reset", "the connection was refused", marks=slow)])
def test_a_host_firewall_is_named_within_ten_seconds(new_lab, hello, verdict, seen):
    lab = new_lab()
    lab.plugstack("ports=15000-15099")
    drop(lab, "n2", "tcp dport 15000-15099", verdict=verdict)
    drop(lab, "n2", "udp dport 15000-15099")
    assert lab.srun("-N1", "-n2", "--nodelist=n2", hello).returncode == 0

    job = exchange(lab, hello, "--moor-explain=json")
    message = refusal(job)
    assert message.startswith("moor: n1 and n2 cannot reach each other on any network\n")
    for words in ("n1 10.2.0.1 -> n2 10.2.0.2:150", "n1 10.1.0.1 -> n2 10.1.0.2:150", seen,
                  "ranks: 0 on n1; 1 on n2", "likely cause: a firewall on n2\n",
                  "try: open TCP ports 15000-15099"):
        assert words in message
    assert seconds_probing(job) < 8


@slow
def test_a_firewall_that_passes_only_the_handshake_is_named_within_ten_seconds(new_lab, hello):
    lab = new_lab()
    lab.plugstack("ports=15000-15099")
    drop(lab, "n2", "tcp dport 15000-15099 tcp flags != syn")
    drop(lab, "n2", "udp dport 15000-15099")
    job = exchange(lab, hello, "--moor-explain=json")
    assert "likely cause: a firewall on n2\n" in refusal(job)
    assert seconds_probing(job) < 9


@pytest.mark.parametrize("setting", ["MOOR_PORTS=15000-15009", "I_MPI_PORT_RANGE=15000:15009",
                                     pytest.param("MPICH_PORT_RANGE=15000:15009", marks=slow),
                                     pytest.param("MPIEXEC_PORT_RANGE=15000:15009", marks=slow)])
def test_a_job_gets_through_a_firewall_that_opens_only_its_range(new_lab, hello, setting):
    lab = new_lab()
    for node in lab.nodes:
        drop(lab, node, "iifname ib0 tcp flags == syn tcp dport != 15000-15009")
    assert quietly_on(exchange(lab, hello, "--ntasks-per-node=3", **dict([setting.split("=")]))) == {"ib0"}


def test_a_range_that_is_too_small_is_refused_with_the_number_needed(lab, hello):
    job = exchange(lab, hello, "--ntasks-per-node=4", MOOR_PORTS="15000-15002")
    assert "on n[1-2]: the job needs 5 ports" in refusal(job)


def test_an_interface_that_is_missing_down_or_bare_stops_the_job_with_a_list(new_lab, hello):
    lab = new_lab()
    lab.admin("n2", "ip address flush dev ib0")
    for name, words in [("ib1", "did you mean ib0?"), ("eno1", "it is down"), ("ib0", "no IP address on n2")]:
        message = refusal(exchange(lab, hello, f"--moor-iface={name}"))
        assert words in message and "n1 has lo" in message and "eno2 10.1.0.2/24, ib0 (no address)" in message


def test_a_colon_in_a_provider_is_answered_with_the_right_spelling(lab, hello):
    assert "try: 'verbs;ofi_rxd'" in refusal(exchange(lab, hello, FI_PROVIDER="verbs:ofi_rxd"))


def test_a_wrong_provider_path_is_named_whether_or_not_the_job_can_run(lab, hello):
    complaint = "n[1-2] reports: FI_PROVIDER_PATH names /nowhere, which is not a folder"
    assert complaint in warning(exchange(lab, hello, FI_PROVIDER_PATH="/nowhere"), "ib0")
    assert complaint in refusal(exchange(lab, hello, FI_PROVIDER_PATH="/nowhere", FI_PROVIDER="faulty"))


def test_a_libfabric_that_is_too_old_is_named(lab, hello, fabric_double, publish):
    folder = publish(fabric_double("ancient.c", "libfabric.so.1"))
    job = exchange(lab, hello, LD_LIBRARY_PATH=f"{folder}:{lab.installation}/lib")
    assert "libfabric 1.5 is too old" in refusal(job)


def test_a_node_without_libfabric_is_named(new_lab, hello):
    lab = new_lab()
    lab.admin("n2", "mount --bind /dev/null $(pkg-config --variable=libdir libfabric)/libfabric.so.1")
    message = refusal(exchange(lab, hello))
    assert "n2" in message and "libfabric.so.1" in message and "install libfabric" in message
