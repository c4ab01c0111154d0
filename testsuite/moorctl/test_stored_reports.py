"""Reports that an earlier release wrote still open, and the replay takes the fast fabric.

They are synthetic. Each shows a kind of cluster on which that release could choose badly.
"""

import json
import pathlib
import subprocess

import pytest

REPORTS = pathlib.Path(__file__).parent / "reports"


def replay(prefix, text, *options):
    result = subprocess.run([prefix / "bin/moorctl", "explain", "--from=-", "--json", *options], input=text,
                            env={}, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("name, options, provider, network", [
    ("bonded-ipoib", [], "verbs;ofi_rxm", "bond0"),
    ("efa", [], "efa", "rdmap0s6"),
    ("no-ipoib", [], "verbs;ofi_rxm", "mlx5_0"),
    ("no-ipoib", ["--provider=ucx"], "ucx", "mlx5_0"),
    ("omni-path", [], "opx", "ibp94s0"),
    ("storage-card-has-the-address", [], "verbs;ofi_rxm", "ibp[0-3]")])
def test_a_stored_report_takes_its_fast_fabric(prefix, name, options, provider, network):
    report = replay(prefix, (REPORTS / f"{name}.json").read_text(), *options)
    assert [json.loads(report)[key] for key in ("version", "provider", "network")] == [1, provider, network]
    assert replay(prefix, report) == report
