"""moorctl doctor --capture: the traffic job, and the file that must be there whatever goes wrong."""

import json
import subprocess

import pytest

from lab import the_message

slow = pytest.mark.slow

# The faulty provider is TCP inside. It takes the name that this libfabric's own TCP provider does not have.
NAME = "tcp" if subprocess.call(["pkg-config", "--atleast-version=1.18", "libfabric"]) else "net"
FAULTY_TCP = {"FAULTY_NAME": NAME, "MOOR_PROVIDER": NAME, "MOOR_PROVIDER_RMA": "on"}


def capture(lab, *options, nodes=1, **settings):
    """The finished doctor, and its file."""
    path = lab.work / "capture.json"
    launcher = ["srun", "--quiet", f"-N{nodes}"] if nodes > 1 else []
    job = lab.run("env", *(f"{name}={value}" for name, value in settings.items()), *launcher,
                  lab.installation / "bin/moorctl", "doctor", f"--capture={path}", "--rounds=1", *options,
                  node="head" if launcher else "n1", timeout=240)
    assert path.exists() and not list(lab.work.glob("*.part")), job.stderr
    return job, json.loads(path.read_text(encoding="ascii"))


def not_passed(file):
    steps = file["doctor"]["traffic"]
    return {step["step"]: step["outcome"] for step in steps if step["outcome"] != "passed"}


def test_healthy_nodes_pass_every_step_and_their_file_gives_the_same_choice_again(lab):
    job, file = capture(lab, nodes=3, FI_PSM3_UUID="hush-1", DATABASE_PASSWORD="hush-2", FI_TCP_NODELAY="1")
    assert job.returncode == 0, job.stdout + job.stderr
    choice = f"{file['provider']} on ib0"
    assert f"traffic over {choice}\n" in job.stdout and "doctor: saved " in job.stderr
    assert (file["stage"], not_passed(file), len(file["doctor"]["traffic"])) == ("finished", {}, 25)
    assert all(0 < step["median_ns"] <= step["slowest_ns"] for step in file["doctor"]["traffic"])
    [run] = file["runs"]
    assert (run["network_report"]["state"], run["messages"]) == ("proved", [])

    [kind] = file["kinds"]
    assert kind["nodes"] == "n[1-3]" and [node["name"] for node in file["snapshots"]] == ["n1", "n2"]
    for entries in (kind["fi_getinfo"]["for_moor"], kind["fi_getinfo"]["without_hints"]):
        assert any(f"prov_name: {file['provider']};" in line for entry in entries for line in entry)
    assert "/sys/class/net/ib0/speed = 10000" in file["snapshots"][0]["files"]
    assert {"FI_PSM3_UUID=(hidden)", "FI_TCP_NODELAY=1"} <= set(kind["variables"])
    assert "hush" not in json.dumps(file) and "MOOR_RANK" not in json.dumps(file)

    replay = lab.run(lab.installation / "bin/moorctl", "explain", f"--from={lab.work}/capture.json")
    assert replay.stdout.startswith(f"2 ranks on 2 nodes: provider {choice}"), replay.stderr


def test_a_crash_costs_only_its_step_and_the_file_names_both(lab, faulty):
    job, file = capture(lab, **faulty, **FAULTY_TCP, FAULTY_STAGE="readmsg", FAULTY_ACTION="crash")
    assert (job.returncode, file["stage"], file["doctor"]["traffic_network"][:3]) == (1, "finished", NAME)
    assert not_passed(file)["get, 512 KiB"] == "unfinished" and "put, 512 KiB" not in not_passed(file)
    assert "compare and swap" not in not_passed(file)
    assert 'the step "get, 512 KiB" did not finish: rank ' in job.stdout and "signal 11" in job.stdout
    assert "signal 11" in file["runs"][0]["messages"][0]


@slow
def test_wrong_data_is_reported_with_its_place(lab, faulty):
    job, file = capture(lab, **faulty, **FAULTY_TCP, FAULTY_STAGE="tsend", FAULTY_ACTION="damage")
    assert job.returncode == 1 and len(file["runs"]) == 1
    assert not_passed(file)["rendezvous, 512 KiB"] == "wrong" and "eager, 1 KiB" not in not_passed(file)
    assert "byte 524287 of 524288 is wrong in message 0" in job.stdout


@slow
@pytest.mark.parametrize("action", ["hang", "lose"])
def test_a_hang_is_ended_and_the_file_names_its_step(lab, faulty, action):
    job, file = capture(lab, "--timeout=1", **faulty, **FAULTY_TCP, FAULTY_STAGE="readmsg",
                        FAULTY_ACTION=action)
    assert (job.returncode, not_passed(file)["get, 512 KiB"]) == (1, "unfinished")
    assert "the job on n1 made no progress for 10 s" in job.stdout


@slow
def test_the_file_is_there_when_the_provider_takes_doctor_itself_down(lab, faulty):
    job, file = capture(lab, nodes=2, **faulty, **FAULTY_TCP, FAULTY_STAGE="tsend", FAULTY_ACTION="crash",
                        FAULTY_PROGRAM="moorctl", FAULTY_NODE="n2")
    assert job.returncode != 0 and file["stage"] == "measuring the paths"
    assert not_passed(file)["rendezvous, 512 KiB"] == "unfinished"
    assert "rank 1 on n2 was killed by signal 11" in file["runs"][0]["messages"][0]


@slow
def test_the_first_node_is_saved_even_if_the_doctors_cannot_reach_each_other(new_lab):
    lab = new_lab()
    lab.admin("n2", "mount --bind /dev/null $(pkg-config --variable=libdir libfabric)/libfabric.so.1")
    job, file = capture(lab, nodes=2)
    assert job.returncode != 0 and file["stage"] == "joining the other nodes"
    assert [node["name"] for node in file["snapshots"]] == ["n1"] and file["network"] == "ib0"


@slow
@pytest.mark.parametrize("path, words", [("/nowhere/capture.json", "No such file"),
                                         ("/", "not a plain file")])
def test_a_file_that_cannot_be_saved_is_trouble_and_no_fault_of_the_node(lab, path, words):
    job = lab.run(lab.installation / "bin/moorctl", "doctor", f"--capture={path}", node="n1")
    assert job.returncode == 2 and words in the_message(job)
