"""moorctl doctor --capture on each personality."""

import json

import pytest

from personalities import PERSONALITIES


@pytest.mark.slow
@pytest.mark.parametrize("personality", PERSONALITIES)
def test_every_step_passes_on_the_fabric(job_on, prefix, tmp_path, personality):
    job = job_on(personality, 2, prefix / "bin/moorctl", "doctor", f"--capture={tmp_path}/capture.json")
    assert job.returncode == 0, job.stdout + job.stderr
    file = json.loads((tmp_path / "capture.json").read_text())
    provider = PERSONALITIES[personality][0]
    assert (file["provider"], file["runs"][0]["network_report"]["provider"]) == (provider, provider)
    assert {step["outcome"] for step in file["doctor"]["traffic"]} == {"passed"}
