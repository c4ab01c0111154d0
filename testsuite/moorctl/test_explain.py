"""moorctl explain on nodes made of namespaces, with real netlink and real libfabric."""

import json
import os
import subprocess

import pytest

NAMESPACES = ["unshare", "--map-root-user", "--net", "--mount", "--uts"]

# `nic NAME ADDRESS...` adds a plugged-in interface, whose far end NAME-far is a port of a switch.
PREAMBLE = """
set -e
PATH=$PATH:/usr/sbin:/sbin
mount -t sysfs sysfs /sys
hostname n1
ip link set lo up
ip link add switch up type bridge
nic() {
    ip link add $1 up type veth peer name $1-far
    ip link set $1-far master switch up
    for address in "${@:2}"; do ip address add $address dev $1 nodad 2>/dev/null; done
}
"""

USUAL_NODE = """
ip link add eno1 type veth peer name eno1-far
ip link add docker0 up type bridge
ip link add veth0 up master docker0 type veth peer name inside
ip link set inside up
ip address add 172.17.0.1/16 dev docker0
nic eno2 10.1.0.1/24
nic fast 10.2.0.1/24
ip route add default via 10.1.0.254
"""

STAGED_RDMA_DEVICE = """
mount -t tmpfs none /sys/class
card=/sys/class/infiniband/mlx5_0
mkdir -p $card/ports/1 $card/device/net/fast
echo InfiniBand >$card/ports/1/link_layer
echo 4: ACTIVE >$card/ports/1/state
"""


@pytest.fixture(scope="module")
def moorctl(prefix):
    def run(*arguments, before=(), stdin=None, **settings):
        environment = {"PATH": os.environ["PATH"], **settings}
        return subprocess.run([*before, prefix / "bin/moorctl", *arguments], env=environment, input=stdin,
                              capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture(scope="module")
def explain(moorctl):
    if subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine does not allow namespaces")

    def run(node, *arguments, **settings):
        before = [*NAMESPACES, "bash", "-c", PREAMBLE + node + '\nexec "$@"', "node"]
        return moorctl("explain", *arguments, before=before, **settings)

    return run


@pytest.fixture(scope="module")
def report(explain):
    result = explain(USUAL_NODE, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def interfaces_in(text):
    return {one["name"]: one for one in json.loads(text)["job"]["nodes"][0]["interfaces"]}


def test_the_fabric_is_chosen_and_every_rejection_has_its_reason(report):
    found = json.loads(report)
    assert found["provider"] in ("net", "tcp")
    nics = found["nodes"][0]["nics"]
    assert [(nic["interface"], nic["address"]) for nic in nics] == [("fast", "10.2.0.1")]
    reasons = {(one["provider"], one["subject"]): one["reason"] for one in found["rejected"]}
    assert reasons[found["provider"], "eno2"] == "the management network"
    assert reasons["udp;ofi_rxd", "fast"] == "a provider of last resort"
    assert reasons["", "eno1"] == "it is down"
    assert reasons["", "docker0"] == "a bridge that does not leave the node"
    assert reasons["", "lo"] == "loopback does not leave the node"


def test_the_table_has_one_rejected_row_for_each_interface_that_is_not_used(explain):
    lines = explain(USUAL_NODE).stdout.splitlines()
    rows = [line.removeprefix("  rejected  ").split(": ", 1) for line in lines if "rejected" in line]
    names = [name for subjects, _ in rows for name in subjects.split(", ")]
    assert len(names) == len(set(names)) and {"eno1", "eno2", "docker0", "lo"} <= set(names)
    assert "fast" not in names and not any(" on " in name for name in names)
    assert ["eno2", "it is the management network"] in rows


def test_the_survey_reads_kind_state_speed_mtu_and_addresses(explain):
    found = interfaces_in(explain(USUAL_NODE + """
        nic six fd00::1/64
        ip link set six mtu 9000
        nic loose 10.3.0.1/24
        ip link set loose-far down
        ip link add vpn0 up type vxlan id 1 dstport 4789
        ip link add br0 up type bridge
        ip link add uplink link fast up master br0 type macvlan
        """, "--json").stdout)
    assert [found["six"][fact] for fact in ("mtu", "speed", "addresses")] == [9000, 10000, ["fd00::1/64"]]
    states = [found[name]["state"] for name in ("fast", "eno1", "loose", "veth0")]
    assert states == ["up", "down", "unplugged", "enslaved"]
    media = [found[name]["medium"] for name in ("lo", "vpn0", "docker0", "br0")]
    assert media == ["loopback", "tunnel", "private bridge", "ethernet"]
    assert [name for name, one in found.items() if one["management"]] == ["eno2"]


@pytest.mark.parametrize("name", ["fast", "mlx5_0", "mlx5_0:1"])
def test_a_nic_is_selected_by_either_name_and_shown_with_both(explain, name):
    result = explain(USUAL_NODE + STAGED_RDMA_DEVICE, f"--iface={name}")
    assert result.returncode == 0
    assert result.stdout.splitlines()[2].split()[:4] == ["n1", "fast", "mlx5_0:1", "10.2.0.1"]
    assert "cannot open /dev/infiniband/uverbs* on n1, which fast (mlx5_0:1) needs" in result.stderr


def test_the_table_lists_the_settings_honoured_and_ignored(explain):
    result = explain(USUAL_NODE, "--provider=udp", "--site=deny=fast bnid=yes", FI_PROVIDER="tcp",
                     HYDRA_IFACE="eno*")
    assert result.stdout.startswith("a job on n1: provider udp;ofi_rxd on eno2")
    for line in ("rejected  fast: denied by deny=fast in plugstack.conf", "HYDRA_IFACE=eno*",
                 "ignored   FI_PROVIDER=tcp: --moor-provider comes first", "start-up  survey "):
        assert line in result.stdout
    assert result.stderr == "moor: ignoring bnid=yes in plugstack.conf: did you mean bind=?\n"


def test_a_provider_that_crashes_is_reported_and_passed_over(explain, faulty):
    result = explain(USUAL_NODE, "--provider=faulty,udp", **faulty, FAULTY_STAGE="domain",
                     FAULTY_ACTION="crash")
    assert result.returncode == 0 and result.stdout.startswith("a job on n1: provider udp;ofi_rxd on fast")
    assert "faulty crashed on fast of n1: Segmentation fault" in result.stderr


def test_a_node_with_no_network_gives_status_one_and_says_why(explain):
    result = explain("")
    assert result.returncode == 1
    assert "moor: there is no network for n1" in result.stderr


def test_a_report_gives_the_same_choice_again_and_answers_what_if(moorctl, report):
    assert moorctl("explain", "--from=-", "--json", stdin=report).stdout == report
    other = moorctl("explain", "--from=-", "--iface=eno2", "--provider=sockets", stdin=report)
    assert other.stdout.startswith("a job on n1: provider sockets on eno2")


def test_a_report_is_read_as_an_editor_saves_it(moorctl, report, tmp_path):
    saved = tmp_path / "report.json"
    edited = json.dumps(json.loads(report), indent=2, sort_keys=True)
    saved.write_text(f"\n{edited}\n\n", encoding="utf-8-sig", newline="\r\n")
    assert moorctl("explain", f"--from={saved}", "--json").stdout == report
    saved.write_text(edited, encoding="utf-16")
    assert "it is UTF-16" in moorctl("explain", f"--from={saved}").stderr


@pytest.mark.parametrize("arguments, words", [
    ([], "needs a command"),
    (["explian"], "try: moorctl explain"),
    (["explain", "--ifcae=ib0"], "try: --iface"),
    (["explain", "--from"], "--from needs a value"),
    (["explain", "ib0"], "does not take ib0"),
    (["explain", "--from=/nonexistent"], "No such file"),
    (["explain", "--from=/dev/null"], "it is not JSON"),
    (["explain", "--from=/dev/zero"], "larger than 256 MiB"),
])
def test_misuse_gives_status_two_and_a_way_forward(moorctl, arguments, words):
    result = moorctl(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_help_and_version(moorctl):
    assert "explain" in moorctl("--help").stdout
    assert "--from=FILE" in moorctl("explain", "--help").stdout
    assert moorctl("--version").stdout.startswith("moorctl (Moor MPI) ")


def test_a_report_of_the_first_version_still_gives_its_choice(moorctl, source):
    result = moorctl("explain", f"--from={source}/testsuite/moorctl/firewalled-fabric.json")
    assert result.stdout.startswith("4 ranks on 2 nodes: provider net on eno2, proved")
    assert "a firewall on n2" in result.stderr
    rejected = [line.split(": ")[0] for line in result.stdout.splitlines() if "rejected" in line]
    assert rejected == [f"  rejected  {subject}" for subject in ("net on ib0", "docker0", "eno1", "lo")]
