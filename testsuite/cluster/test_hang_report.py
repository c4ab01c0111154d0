"""A job that hangs says who waits for whom and goes on waiting, and `moorctl status` tells the same."""

import json
import select
import time

import pytest

from lab import await_hello_lines
from watching import PROGRAM, job_id, read_until, start_watched


@pytest.fixture(scope="session")
def watched(binary):
    return binary(PROGRAM)


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def await_report(process):
    lines = lines_of(read_until(process.stderr, lambda text: text.endswith("when this is reported\n")))
    assert lines[0].startswith("moor: every rank has been blocked for ")
    return lines[1:-2]


def cancel(lab, process):
    assert process.poll() is None
    lab.cancel_jobs()
    job = lab.finish(process)
    assert "blocked" not in job.stderr


def moorctl_status(lab, *arguments):
    status = lab.run(lab.installation / "bin/moorctl", "status", *arguments)
    assert (status.returncode, status.stderr) == (0, "")
    return status.stdout


def test_a_cycle_is_reported_once_and_shown_on_demand(lab, watched):
    process = start_watched(lab, watched, "ring", each=4, MOOR_STALL_REPORT="1")
    expected = ["ranks 0-10 on n[1-3] in MPI_Ssend, to its own rank + 1, tag 3, on MPI_COMM_WORLD",
                "rank 11 on n3 in MPI_Ssend, to rank 0, tag 3, on MPI_COMM_WORLD",
                "a cycle, in which each rank waits for the next: "
                "0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> ... -> 11 -> 0"]
    assert await_report(process) == expected

    job = job_id(lab)
    text = lines_of(moorctl_status(lab, job))
    assert text[0].startswith(f"job {job}.0, on ") and text[0].endswith(" over ib0:")
    assert text[1:4] == expected
    assert [line.split()[:3] for line in text[5:]] == [[node, "ib0", "sent"] for node in lab.nodes]

    status = json.loads(moorctl_status(lab, "--json", f"{job}.0"))
    assert (status["version"], status["cycle"], status["odd_ranks"]) == (1, list(range(12)), [])
    assert [(rank["node"], rank["activity"], rank["call"], rank["pending"][0]["peer"])
            for rank in status["ranks"]] == [(f"n{rank // 4 + 1}", "blocked", "MPI_Ssend", (rank + 1) % 12)
                                             for rank in range(12)]
    assert all(0 < port["bytes_sent"] < 1e6 for port in status["interfaces"])
    cancel(lab, process)


def test_status_finds_a_step_on_any_node_of_its_job(lab, hello):
    process = lab.start("salloc", "--quiet", "-N3", *lab.srun_command(), "-N2", "-n2", "-wn2,n3", hello,
                        "until=never")
    await_hello_lines(process, 2)
    job = job_id(lab)
    for _ in lab.nodes:
        assert moorctl_status(lab, job).startswith(f"job {job}.0, on ")
    lab.cancel_jobs()
    lab.finish(process)


@pytest.mark.parametrize("mode, expected", [
    pytest.param("odd", ["ranks 0-1,3 on head in MPI_Barrier, on MPI_COMM_WORLD",
                         "rank 2 on head in MPI_Recv, from rank 0, tag 7, on halo",
                         "the odd one out is rank 2 on head, in MPI_Recv, from rank 0, tag 7, on halo"],
                 marks=pytest.mark.slow),
    ("tags", ["ranks 0,2-3 on head in MPI_Finalize",
              "rank 1 on head in MPI_Probe, from rank 0, tag 9, on MPI_COMM_WORLD",
              "the odd one out is rank 1 on head, in MPI_Probe, from rank 0, tag 9, on MPI_COMM_WORLD",
              "rank 1 holds a message that it has not asked for: from rank 0, tag 8, on MPI_COMM_WORLD",
              "rank 1 waits for rank 0, which has gone on to finalize"]),
])
def test_the_odd_rank_is_picked_out_under_mpiexec(lab, watched, mode, expected):
    process = lab.start(lab.installation / "bin/mpiexec", "-n", "4", watched, mode, MOOR_STALL_REPORT="1")
    assert await_report(process)[:len(expected)] == expected
    [mpiexec] = lab.processes("^/.*/mpiexec ")
    assert lines_of(moorctl_status(lab, f"--pid={mpiexec}"))[1:len(expected) + 1] == expected
    lab.admin("head", f"kill {mpiexec}")
    assert lab.finish(process).returncode == 143


@pytest.mark.parametrize("mode, activity", [("late", "running"),
                                            pytest.param("poll", "polling", marks=pytest.mark.slow)])
def test_waiting_for_a_rank_that_is_at_work_is_no_hang(lab, watched, mode, activity):
    process = start_watched(lab, watched, mode, mode + "-may-end", MOOR_STALL_REPORT="1")
    time.sleep(0.5 if mode == "late" else 3)
    lab.admin("head", f"kill -STOP {process.ids[2]}" if mode == "poll" else "true")
    ranks = json.loads(moorctl_status(lab, "--json", job_id(lab)))["ranks"]
    lab.admin("head", f"kill -CONT {process.ids[2]}")
    assert [rank["activity"] for rank in ranks] == [activity, "blocked",
                                                    "stopped" if mode == "poll" else "blocked"]
    (lab.work / f"{mode}-may-end").touch()
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.slow
def test_waiting_for_a_spawned_job_is_a_hang_only_once_that_waits_too(lab, watched):
    process = start_watched(lab, watched, "spawn", "child-may-wait", nodes=2, MOOR_STALL_REPORT="1")
    read_until(process.stdout, lambda text: "\n" in text)
    assert not select.select([process.stderr], [], [], 5)[0], process.stderr.readline()
    (lab.work / "child-may-wait").touch()
    wait = "in MPI_Recv, from rank 0 of another job, tag 4, on kin"
    lines = await_report(process)
    assert lines[:2] == ["in the launched job:", f"ranks 0-1 on n[1-2] {wait}"]
    assert lines[2].startswith("in the spawned program ") and lines[3].endswith(wait)
    assert moorctl_status(lab, job_id(lab)).count(wait) == 2
    cancel(lab, process)


@pytest.mark.slow
def test_waiting_for_a_thread_that_is_at_work_is_no_hang(lab, watched):
    process = start_watched(lab, watched, "thread", "thread-may-end", nodes=2, MOOR_STALL_REPORT="2")
    time.sleep(6)
    (lab.work / "thread-may-end").touch()
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize("arguments, status, words", [
    ([], 1, "none of your jobs"),
    (["--here", "7.0"], 1, "job 7.0 has no program"),
    (["99999"], 2, "cannot look into job 99999"),
    (["7;x"], 2, "7;x is not a job's id"),
    (["--pid=x"], 2, "--pid=x is not a process's id"),
    (["7", "--jsno"], 2, "try: --json"),
    (["1", "2"], 2, "takes one job"),
])
def test_status_says_why_it_has_nothing_to_show(lab, arguments, status, words):
    answer = lab.run(lab.installation / "bin/moorctl", "status", *arguments)
    assert (answer.returncode, answer.stdout) == (status, "") and words in answer.stderr
