"""moorctl takes every option that its help, its manual page and the manual show."""

import re
import subprocess

import pytest

COMMANDS = ["doctor", "explain", "history", "run", "settings", "status"]
VALUES = {"--rounds": "1", "--timeout": "1", "--pid": "1", "--since": "7d", "--until": "1d"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_that_is_shown_is_taken(prefix, source, command):
    def run(*words):
        return subprocess.run([prefix / "bin/moorctl", command, *words], capture_output=True, text=True)

    lines = re.findall(r"^  (-.*?)  ", run("--help").stdout, re.MULTILINE)  # the manual page quotes these
    for page in [source / "README.md", *(source / "doc").rglob("*.md")]:
        lines += re.findall(rf"moorctl {command}( -[^`|\n]*)", page.read_text())
    options = set(re.findall(r"(?<![\w-])(--?[a-z]+)(=?)", " ".join(lines)))
    assert {("-h", ""), ("--help", "")} < options
    for name, equals in options:
        result = run(f"{name}={VALUES.get(name, 'x')}" if equals else name, "--help")
        assert (name, result.returncode, result.stderr) == (name, 0, "")
