"""Which network a job takes on clusters that are healthy but differ in how they are set up."""

import os

import pytest

from lab import drop, hello_lines
from networks import add_second_fabric_port, exchange, on_both, quietly_on, refusal, report, warning

slow = pytest.mark.slow

SOCKET = """<object type="Package" os_index="{0}" {1}><object type="NUMANode" os_index="{0}" {1}/>
<object type="PU" os_index="{0}" {1}/>
<object type="PCIDev" pci_busid="0000:0{0}:00.0" pci_type="0200 [15b3:101b] [15b3:0007] 00">
<object type="OSDev" name="{2}" osdev_type="2"/></object></object>"""


def two_socket_xml(first_nic, second_nic):
    def sets(mask):
        names = ("cpuset", "complete_cpuset", "nodeset", "complete_nodeset")
        return " ".join(f'{name}="{mask:#x}"' for name in names)

    sockets = SOCKET.format(0, sets(1), first_nic) + SOCKET.format(1, sets(2), second_nic)
    return ('<?xml version="1.0" encoding="UTF-8"?>\n'
            f'<topology version="2.0"><object type="Machine" {sets(3)}>{sockets}</object></topology>')


def test_the_fabric_beats_management_a_down_port_and_a_private_bridge(lab, hello):
    assert quietly_on(exchange(lab, hello)) == {"ib0"}


@pytest.mark.parametrize("setting", [
    "HYDRA_IFACE=eno2",
    "FI_TCP_IFACE=eno2",
    *(pytest.param(setting, marks=slow) for setting in [
        "MOOR_IFACE=10.1.0.0/24", "MOOR_IFACE=^ib*", "I_MPI_HYDRA_IFACE=eno2", "FI_VERBS_IFACE=eno2",
        "FI_SOCKETS_IFACE=eno2", "UCX_NET_DEVICES=eno2", "OMPI_MCA_btl_tcp_if_include=10.1.0.0/24",
        "OMPI_MCA_btl_tcp_if_exclude=lo,ib0"])])
def test_a_setting_moves_the_traffic_against_the_sites_default(lab, hello, setting):
    lab.plugstack("iface=ib0")
    assert quietly_on(exchange(lab, hello, **dict([setting.split("=")]))) == {"eno2"}


def test_moors_options_beat_the_settings_that_libfabric_reads_for_itself(lab, hello):
    job = exchange(lab, hello, "--moor-iface=ib0", "--moor-provider=tcp", FI_PROVIDER="udp",
                   FI_TCP_IFACE="eno2", I_MPI_DEBUG="5")
    table = warning(job, "ib0")
    assert "provider tcp" in table and "ignored   FI_PROVIDER=udp: --moor-provider comes first" in table


@pytest.mark.parametrize("setting, providers", [
    ("FI_PROVIDER=udp;ofi_rxd", ["udp;ofi_rxd"]),
    pytest.param("FI_PROVIDER=^net,tcp", ["udp;ofi_rxd"], marks=slow),
    pytest.param("FI_PROVIDER=verbs,tcp;ofi_rxm", ["tcp;ofi_rxm"], marks=slow),
    pytest.param("I_MPI_OFI_PROVIDER=sockets", ["sockets"], marks=slow),
    pytest.param("I_MPI_FABRICS=shm:ofi", ["net", "tcp"], marks=slow),
    pytest.param("I_MPI_FABRICS=shm:tcp", ["net", "tcp"], marks=slow)])
def test_a_setting_chooses_the_provider(lab, hello, setting, providers):
    job = exchange(lab, hello, "--moor-explain=json", **dict([setting.split("=")]))
    assert report(job)["provider"] in providers and job.carriers == {"ib0"}


@slow
@pytest.mark.parametrize("fabrics", ["shm:ofa", "shm:dapl"])
def test_intels_old_names_for_verbs_do_not_slip_to_tcp(lab, hello, fabrics):
    assert f"I_MPI_FABRICS={fabrics}" in refusal(exchange(lab, hello, I_MPI_FABRICS=fabrics))


@slow
def test_mpichs_debug_summary_explains_the_choice(lab, hello):
    assert "on ib0, proved" in warning(exchange(lab, hello, MPIR_CVAR_DEBUG_SUMMARY="1"), "ib0")


def test_the_sites_deny_beats_the_user(lab, hello):
    lab.plugstack("deny=ib*")
    job = exchange(lab, hello, "--moor-iface=ib0")
    assert "deny=ib* in plugstack.conf rules out --moor-iface=ib0" in refusal(job)


def test_a_card_is_asked_for_by_its_rdma_name_and_shown_by_both(new_lab, hello):
    lab = new_lab()
    on_both(lab, """mount -t tmpfs none /sys/class
                    card=/sys/class/infiniband/mlx5_$k
                    mkdir -p $card/ports/1 $card/device/net/eno2
                    echo 4: ACTIVE >$card/ports/1/state""")
    job = exchange(lab, hello, "--moor-iface=mlx5_*", "--moor-provider=net,tcp", "--moor-explain")
    rows = [row.split()[:4] for row in warning(job, "eno2").splitlines()]
    assert ["n2", "eno2", "mlx5_2:1", "10.1.0.2"] in rows


@pytest.mark.parametrize("own_entry", ["127.0.1.1 n$k", pytest.param("", marks=slow)])
def test_neither_a_loopback_host_name_nor_a_silent_resolver_matters(new_lab, hello, own_entry):
    lab = new_lab()
    on_both(lab, """echo nameserver 10.1.0.254 >/tmp/resolv.conf
                    mount --bind /tmp/resolv.conf /etc/resolv.conf
                    nft 'add table inet dns; add chain inet dns out { type filter hook output priority 0; }'
                    nft add rule inet dns out udp dport 53 meta skuid != 0 counter comment user""")
    drop(lab, "head", "udp dport 53")
    on_both(lab, f"""(echo {own_entry}; grep -v " n$k$" /etc/hosts) >/tmp/hosts
                     mount --bind /tmp/hosts /etc/hosts""")
    assert quietly_on(exchange(lab, hello, mpi="moor")) == {"ib0"}
    assert 'counter packets 0 bytes 0 comment "user"' in lab.admin("n2", "nft list table inet dns")


def test_the_fabric_is_found_under_a_different_name_on_each_node(new_lab, hello):
    lab = new_lab()
    on_both(lab, "ip link set ib0 down; ip link set ib0 name enp${k}s0 mtu 1500; ip link set enp${k}s0 up")
    assert quietly_on(exchange(lab, hello)) == {"enp1s0"}


ADDRESSING = {
    "routed": "ip address add 10.5$k.0.1/32 dev ib0; ip route add 10.5$other.0.1 dev ib0",
    "ipv6": "ip address add fd00::$k/64 dev ib0 nodad",
    "link-local": "ip address add fe80::$k/64 dev ib0 nodad",
}


@pytest.mark.parametrize("scheme", ADDRESSING)
def test_a_fabric_needs_no_common_ipv4_subnet(new_lab, hello, scheme):
    lab = new_lab()
    on_both(lab, f"ip address flush dev ib0; {ADDRESSING[scheme]}")
    lab.plugstack("deny=eno2" if scheme == "link-local" else "")
    assert quietly_on(exchange(lab, hello, "--ntasks-per-node=2")) == {"ib0"}


@slow
def test_a_tunnel_is_used_only_when_there_is_nothing_else(new_lab, hello):
    lab = new_lab()
    on_both(lab, """ip link add vpn0 up type vxlan id 1 remote 10.1.0.$other dstport 4789 dev eno2
                    ip address add 10.8.0.$k/24 dev vpn0""")
    assert quietly_on(exchange(lab, hello, "--moor-iface=^ib0")) == {"eno2"}
    assert quietly_on(exchange(lab, hello, "--moor-iface=^ib0,eno2")) == {"vpn0", "eno2"}


def test_a_second_nic_on_a_subnet_is_used_only_if_the_routes_let_it_be(new_lab, hello):
    lab = new_lab()
    add_second_fabric_port(lab, "10.2.0")
    message = refusal(exchange(lab, hello, "--moor-iface=ib1"))
    assert "the route leaves by ib0, which the job may not use" in message
    assert "ip rule add from 10.2.0.10" in message
    on_both(lab, "ip rule add from 10.2.0.10$k table 7; ip route add 10.2.0.0/24 dev ib1 table 7")
    assert quietly_on(exchange(lab, hello, "--moor-iface=ib1")) == {"ib1"}


@pytest.mark.parametrize("subnet", ["10.2.0", pytest.param("10.3.0", marks=slow)])
def test_two_nics_share_the_ranks_by_locality(new_lab, hello, subnet):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the staged machine has CPUs 0 and 1")
    lab = new_lab()
    add_second_fabric_port(lab, subnet)
    on_both(lab, f"ip rule add from {subnet}.10$k table 7; ip route add {subnet}.0/24 dev ib1 table 7")
    (lab.work / "machine.xml").write_text(two_socket_xml("ib1", "ib0"))
    on_own_cpu = ["sh", "-c", 'exec taskset -c $SLURM_LOCALID "$@"', "-"]
    lab.plugstack(None)  # so that the agent first learns of the CPUs from the ranks
    job = exchange(lab, hello, "--ntasks-per-node=2", *on_own_cpu, MOOR_EXPLAIN="json",
                   HWLOC_XMLFILE=str(lab.work / "machine.xml"))
    nics = report(job)["nodes"][1]["nics"]
    uses = [(nic["interface"], nic["ranks"], nic["cpus"]) for nic in nics]
    assert uses == [("ib0", "3", "1"), ("ib1", "2", "0")]
    assert job.carriers == {"ib0", "ib1"}


def test_tasks_are_pinned_to_the_nic_of_their_socket_before_they_start(new_lab, hello):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the staged machine has CPUs 0 and 1")
    lab = new_lab(cpus=2)
    add_second_fabric_port(lab, "10.2.0")
    (lab.work / "machine.xml").write_text(two_socket_xml("ib1", "ib0"))
    job = exchange(lab, hello, "--ntasks-per-node=2", "--cpu-bind=map_cpu:0,1",
                   HWLOC_XMLFILE=str(lab.work / "machine.xml"))
    assert [words[3:] for words in hello_lines(job)] == [
        ["ib1", "10.2.0.101"], ["ib0", "10.2.0.1"], ["ib1", "10.2.0.102"], ["ib0", "10.2.0.2"]]


@pytest.mark.parametrize("barrier", ["rp_filter", pytest.param("firewall", marks=slow)])
def test_rails_with_no_way_between_them_are_each_used_by_themselves(new_lab, hello, barrier):
    lab = new_lab()
    add_second_fabric_port(lab, "10.3.0")
    if barrier == "rp_filter":
        on_both(lab, "echo 1 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
    else:
        drop(lab, "n2", "ip saddr 10.2.0.0/24 ip daddr 10.3.0.0/24")
    assert quietly_on(exchange(lab, hello, "--ntasks-per-node=2")) == {"ib0", "ib1"}
