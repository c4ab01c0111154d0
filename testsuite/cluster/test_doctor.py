"""moorctl doctor, on one node and on eight."""

import json
import re

import pytest

from lab import the_message

EIGHT = [f"n{number}" for number in range(1, 9)]


def dropping(*rules):
    chain = "add table bridge cable; add chain bridge cable bad { type filter hook forward priority 0; }"
    return f"nft '{chain}" + "".join(f"; add rule bridge cable bad {rule} drop" for rule in rules) + "'"


@pytest.fixture(scope="module")
def large_lab(open_lab):
    lab = open_lab(nodes=8)
    yield lab
    lab.close()


@pytest.fixture
def eight(large_lab):
    yield large_lab
    large_lab.admin("switch", """nft flush ruleset
                                 ip link set n5-ib0 up master fabric
                                 tc qdisc delete dev n5-ib0 root 2>/dev/null || true""")
    large_lab.check_tidy()


def doctor(lab):
    return lab.installation / "bin/moorctl", "doctor"


def examine(lab, *options, node=None, settings=()):
    """The JSON of doctor on that node or on all, once its status has been held against it."""
    launcher = ["env", *settings] if node else ["srun", "--quiet", f"-N{len(lab.nodes)}"]
    job = lab.run(*launcher, *doctor(lab), "--json", *options, node=node or "head", timeout=180)
    assert job.stdout, job.stderr
    report = json.loads(job.stdout)
    assert (report["version"], job.returncode) == (1, 0 if report["healthy"] else 1), job.stderr
    return report


def findings(report):
    return [(finding["severity"], finding["check"], finding["nodes"]) for finding in report["findings"]]


def test_a_healthy_lab_has_nothing_to_report_and_every_pair_is_measured(eight):
    report = examine(eight)
    assert (report["findings"], report["verdict"]) == ([], "n[1-8] are healthy")
    [trial] = report["trials"]
    assert trial["network"] == "ib0"
    assert len({(one["from"], one["to"]) for one in trial["measurements"]}) == 8 * 7
    for one in trial["measurements"]:
        assert one["latency_ns"] and one["bytes_per_second"] and one["datagrams"]


@pytest.mark.parametrize("damage, check, words", [
    pytest.param("ip link set n5-ib0 down", "network", "ib0 has no carrier", id="unplugged"),
    pytest.param("ip link set n5-ib0 nomaster", "reach", "ib0 carries nothing", id="cut off",
                 marks=pytest.mark.slow),
    pytest.param(dropping(*(f"{side} n5-ib0 numgen random mod 100 < 4" for side in ("iifname", "oifname"))),
                 "loss", "ib0 loses packets", id="lossy"),
    pytest.param("tc qdisc add dev n5-ib0 root tbf rate 400mbit burst 64k limit 8m", "speed",
                 "ib0 is slow: it receives", id="slow"),
    pytest.param(dropping("oifname n5-ib0 meta length > 1500"), "reach",
                 "passes small messages but no large ones", id="mtu", marks=pytest.mark.slow),
])
def test_the_one_bad_node_is_told_from_its_partners(eight, damage, check, words):
    eight.admin("switch", damage)
    report = examine(eight, "--rounds=3")
    assert (findings(report), report["nodes_at_fault"]) == ([("fault", check, ["n5"])], ["n5"])
    assert words in report["findings"][0]["seen"] and report["findings"][0]["advice"]


def test_one_task_of_each_node_takes_part_and_the_text_has_progress_a_map_and_a_verdict(lab):
    job = lab.srun("-N3", "-n6", *doctor(lab), "--iface=eno2", "--provider=udp;ofi_rxd")
    assert job.returncode == 0, job.stdout + job.stderr
    assert "moor: doctor: udp;ofi_rxd on eno2: round 3 of 3\n" in job.stderr
    assert re.findall(r"^  (n\d) +(\S{3}) +[\d.]+ .s ", job.stdout, re.M) == [
        ("n1", "\\.."), ("n2", ".\\."), ("n3", "..\\")]
    assert job.stdout.endswith("\nverdict: n[1-3] are healthy\n")


@pytest.mark.slow
def test_nodes_that_differ_or_share_an_address_are_named(new_lab):
    lab = new_lab(nodes=4)
    lab.admin("n2", "ip link set ib0 mtu 2000")
    assert findings(examine(lab, "--rounds=1")) == [("warning", "network", ["n2"])]

    lab.admin("n4", "ip address flush dev ib0; ip address add 10.2.0.3/24 dev ib0")
    report = examine(lab, "--rounds=1")
    assert report["nodes_at_fault"] == ["n3", "n4"], report["findings"]


def test_a_node_checks_itself_in_one_line_for_a_health_check(new_lab):
    lab = new_lab(nodes=1)
    job = lab.run(*doctor(lab), "--brief", node="n1")
    assert (job.returncode, job.stdout, job.stderr) == (0, "n1 is healthy\n", "")
    lab.admin("switch", "ip link set n1-ib0 down")
    job = lab.run(*doctor(lab), "--brief", node="n1")
    assert (job.returncode, job.stdout) == (1, "1 fault on n1: ib0 has no carrier on the node\n")


def test_the_plugin_is_found_through_includes_in_files_as_people_save_them(lab):
    plugin = lab.installation / "lib/slurm/spank_moor.so"
    (lab.work / "stack.d").mkdir()
    (lab.work / "stack.d/moor.conf").write_text(f"\ufeff optional\t{plugin}  iface=eno2 # ib0\r\n")
    (lab.work / "stack.conf").write_text("# all\r\n\r\nInclude stack.d/*.conf\r\ninclude ./stack.conf")
    (lab.work / "slurm.conf").write_text(f"include {lab.folder}/slurm.conf\n"
                                         f"plugstackconfig={lab.work}/stack.conf\n")
    setting = f"SLURM_CONF={lab.work}/slurm.conf"
    report = examine(lab, node="n1", settings=[setting])
    facts = report["nodes"][0]["facts"]
    assert (report["findings"], facts["plugin"]) == ([], f"{plugin} iface=eno2")
    assert facts["first choice"].endswith(" on eno2")
    explained = lab.run("env", setting, lab.installation / "bin/moorctl", "explain", "--json", node="n1")
    assert json.loads(explained.stdout)["network"] == "eno2"


def test_a_plugin_that_is_absent_unloadable_misconfigured_or_for_another_slurm_is_named(lab):
    def complaint():
        [finding] = examine(lab, node="n1")["findings"]
        return f"{finding['severity']}: {finding['seen']}"

    (lab.work / "scontrol").write_text("#!/bin/sh\necho slurm 99.05.1\n")
    (lab.work / "scontrol").chmod(0o755)
    upgraded = examine(lab, node="n1", settings=[f"PATH={lab.work}:/usr/bin:/bin"])["findings"][0]
    assert re.search(r"spank_moor.so was built for Slurm .*, and this node runs 99.05.1", upgraded["seen"])

    lab.plugstack("ports=many")
    assert re.match("fault: .*ports=many", complaint())
    lab.plugstack(None)
    assert re.match("warning: .*does not load spank_moor.so", complaint())
    (lab.work / "conf-cache").mkdir()
    (lab.work / "conf-cache/slurm.conf").write_text((lab.folder / "slurm.conf").read_text())
    configless = examine(lab, node="n1", settings=[f"SLURM_CONF={lab.work}/conf-cache/slurm.conf"])
    assert "the controller's plugstack.conf" in json.dumps(configless["findings"])
    (lab.folder / "plugstack.conf").write_text("optional /nowhere/spank_moor.so\n")
    assert re.match("fault: Slurm cannot load the plugin: /nowhere/spank_moor.so", complaint())


@pytest.mark.parametrize("option, words", [("--round=0", "--rounds=0 is not"), ("--jsno", "try: --json")])
def test_a_wrong_option_is_trouble_and_no_fault_of_the_node(lab, option, words):
    job = lab.run(*doctor(lab), option, node="n1")
    assert job.returncode == 2 and words in the_message(job)


@pytest.mark.slow
def test_mpiexec_can_start_the_doctors_too(new_lab):
    lab = new_lab(nodes=3)
    lab.admin("switch", "ip link set n2-ib0 down")
    job = lab.sbatch(f"cd {lab.installation}/bin; ./mpiexec -ppn 1 ./moorctl doctor --brief", "-N3")
    assert (job.returncode, job.stdout) == (1, "1 fault on n2: ib0 has no carrier on the node\n"), job.stderr
