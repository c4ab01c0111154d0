"""moorctl history reads the logs that an administrator has, and prints its three forms."""

import gzip
import json
import os
import subprocess
import time

import pytest

NOW = int(time.time())


def message(job, node, age=0, **fields):
    """A version 1 record, which every later release must read."""
    record = {"version": 1, "id": f"{job:016x}", "time": NOW - age, "event": "fell back",
              "blamed": [{"part": "cable", "nodes": node, "port": "ib0", "seen": "has no carrier"}],
              "suspected": [], "omitted": 0, "uid": 1000, "job": str(job), "step": "0", "user": "ann",
              "name": "ocean", "provider": "net", "network": "eno2", "cause": "ib0 has no carrier",
              "node_count": 8, "nodes": "n[1-8]", **fields}
    return f"uid 1000: ib0 has no carrier; record={json.dumps(record)}"


@pytest.fixture
def history(prefix, tmp_path):
    """Runs it where the only journalctl is one that the test has written."""

    def run(*words, text=""):
        return subprocess.run([prefix / "bin/moorctl", "history", *words], input=text, capture_output=True,
                              text=True, cwd=tmp_path, env={**os.environ, "PATH": str(tmp_path)}, timeout=60)

    return run


def ranking(result):
    assert (result.returncode, result.stderr) == (0, "")
    return [(cable["node"], cable["jobs"]) for cable in json.loads(result.stdout)["cables"]]


def test_several_logs_with_duplicates_and_damage_give_one_ranking(history, tmp_path):
    lines = [f"Jan  4 12:00:00 login1 moor[7]: {message(1, 'n2')}",
             "Jan  4 12:00:01 login1 sshd[8]: \0\xff{",
             f"Jan  4 12:00:02 login1 moor[9]: {message(2, 'n7')[:200]}",
             "Jan  4 12:00:03 login1 moor[9]: uid 5: ib0 on n7 has no carrier; traffic continues on eno2",
             "x" * 300_000,
             f"2027-01-04T12:00:04.5+01:00 login2 moor[7]: {message(3, 'n[2-3]')}"]
    (tmp_path / "one").write_bytes("\r\n".join(lines).encode("latin-1"))
    result = history("one", "-", "--json", text=f"{message(1, 'n2')}\n{message(4, 'n2')}")
    assert ranking(result) == [("n2", 3), ("n3", 1)]
    assert json.loads(result.stdout)["skipped_lines"] == 2
    assert "skipped 2 lines" in history("one").stdout


def test_the_table_is_cut_at_ten_rows_unless_all_are_asked_for(history):
    log = "\n".join(message(job, f"n{job}") for job in range(1, 13))
    short, whole = history("-", text=log).stdout, history("-", "--all", text=log).stdout
    assert short.startswith("found records of 12 steps of 12 jobs in standard input, from ")
    assert (short.count(" net on eno2 "), short.count("and 2 more")) == (10, 4)
    assert (whole.count(" net on eno2 "), whole.count("more")) == (12, 0)


def test_prometheus_gets_a_gauge_for_each_place_and_event(history):
    lines = history("--prometheus", "-", text=message(1, "n2")).stdout.splitlines()
    assert {'moor_history_cable_jobs{node="n2",port="ib0"} 1', 'moor_history_node_jobs{node="n2"} 1',
            'moor_history_steps{event="fell back"} 1', 'moor_history_steps{event="ended"} 0',
            "# TYPE moor_history_cable_jobs gauge", "moor_history_skipped_lines 0"} < set(lines)


def test_a_window_is_measured_by_the_records_own_times(history):
    log = "\n".join(message(days, f"n{days}", age=days * 86400) for days in (1, 5, 9))
    assert ranking(history("--since=7d", "--until", "2d", "--json", "-", text=log)) == [("n5", 1)]


def test_with_no_file_it_asks_journalctl(history, tmp_path):
    (tmp_path / "journalctl").write_text(f"#!/bin/sh\necho \"$@\" >asked\necho '{message(1, 'n2')}'\n")
    (tmp_path / "journalctl").chmod(0o755)
    assert ranking(history("--json", "--since=1h")) == [("n2", 1)]
    asked = (tmp_path / "asked").read_text()
    assert "--identifier=moor" in asked and "--since=@" in asked

    (tmp_path / "journalctl").write_text("#!/bin/sh\n")  # as on a machine that has only rsyslog
    assert history().returncode == 2 and "it has no entry" in history().stderr


def test_an_empty_log_is_no_error(history):
    assert history("-").stdout == "found no record of a network fault in standard input\n"
    assert ranking(history("--json", "-")) == []


@pytest.mark.parametrize("words, complaint", [
    ([], "cannot read the journal: journalctl exited with status 127"),
    (["absent"], "cannot open absent: No such file"),
    (["."], "cannot read .: Is a directory"),
    (["log.gz"], "try: zcat -f FILE | moorctl history -"),
    (["--since=lately"], "--since=lately is not a time"),
    (["--since=1d", "--until=2d"], "--since is not earlier than --until"),
    (["--json", "--prometheus"], "one form at a time"),
    (["-", "--snice=1d"], "try: --since"),
])
def test_it_says_what_it_cannot_do(history, tmp_path, words, complaint):
    (tmp_path / "log.gz").write_bytes(gzip.compress(message(1, "n2").encode()))
    result = history(*words)
    assert (result.returncode, result.stdout) == (2, "") and complaint in result.stderr
