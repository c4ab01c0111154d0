"""The files of `moorctl doctor --capture` in captures/, which go through the survey and the ranking again.

To add a cluster, put its file there. If Moor chose badly, set the file's "provider" and "network" to what it
should have chosen.
"""

import json
import subprocess
from pathlib import Path

import pytest

CAPTURES = Path(__file__).resolve().parent / "captures"


@pytest.fixture
def replay(prefix):
    def run(text, *options):
        return subprocess.run([prefix / "bin/moorctl", "explain", "--from=-", "--json", *options], input=text,
                              env={}, capture_output=True, text=True, timeout=60)

    return run


def choice_in(text):
    report = json.loads(text)
    return report["provider"], report["network"]


def edited(change):
    file = json.loads((CAPTURES / "staged-mlx5.json").read_text())
    change(file)
    return json.dumps(file, indent=2, sort_keys=True)


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*.json")), ids=lambda path: path.stem)
def test_a_captured_cluster_takes_the_network_that_its_file_names(replay, path):
    text = path.read_text(encoding="utf-8-sig")
    result = replay(text)
    assert result.returncode == 0, result.stderr
    assert choice_in(result.stdout) == choice_in(text)


def test_the_choice_comes_from_the_saved_sysfs_and_not_from_the_saved_result(replay):
    def unplug(file):
        node = file["snapshots"][1]
        node["files"] = [line.replace("4: ACTIVE", "1: DOWN").replace("5: LinkUp", "2: Polling")
                         for line in node["files"]]

    result = replay(edited(unplug))
    assert choice_in(result.stdout)[1] == "eno1" and "no carrier on n2" in result.stderr


def test_options_replace_the_saved_settings(replay):
    assert choice_in(replay(edited(lambda file: None), "--iface=eno1").stdout)[1] == "eno1"


@pytest.mark.parametrize("change, words", [
    (lambda file: file.update(version=2), "it has version 2"),
    (lambda file: file.update(snapshots=[]), "it has no snapshot"),
    (lambda file: file["snapshots"][1]["netdevs"][1].update(addresses=["10.x.x.2/24"]),
     "capture.snapshots[1].netdevs[1].addresses[0] is not well formed"),
])
def test_a_file_that_was_edited_badly_is_refused_with_the_place(replay, change, words):
    result = replay(edited(change))
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr
