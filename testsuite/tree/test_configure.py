"""What configure tells someone who lacks a package."""

import os
import subprocess
from pathlib import Path

import pytest


def test_a_missing_library_is_named_with_its_package(source, tmp_path):
    if (source / "config.status").exists():
        pytest.skip("a source tree that is configured in place cannot be configured elsewhere")
    searched = subprocess.check_output(["pkg-config", "--variable=pc_path", "pkg-config"], text=True).strip()
    modules = tmp_path / "modules"
    modules.mkdir()
    for folder in f"{os.environ.get('PKG_CONFIG_PATH', '')}:{searched}".strip(":").split(":"):
        for module in Path(folder).glob("*.pc"):
            if module.name != "libfabric.pc" and not (modules / module.name).exists():
                (modules / module.name).symlink_to(module)

    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(modules), "PKG_CONFIG_PATH": ""}
    run = subprocess.run([source / "configure"], cwd=tmp_path, env=environment,
                         capture_output=True, text=True)
    assert run.returncode != 0
    assert "Install libfabric-dev" in run.stderr
