"""The administrator's view: each step that the network hurts leaves a record, and root sees any job."""

import json
import os
import subprocess

import pytest

from lab import USER, eventually
from system_log import SystemLog
from watching import PROGRAM, await_heartbeats, job_id, read_until, stage, start_watched


@pytest.fixture(scope="session")
def watched(binary):
    return binary(PROGRAM)


def places(history, ranking):
    return [(place["node"], place["port"], place["jobs"]) for place in history[ranking]]


class FlakyCable:
    """Runs jobs while ib0 of one node fails in various ways. Each method leaves the cable mended."""

    def __init__(self, lab, log, watched, victim):
        self.lab, self.log, self.watched, self.victim = lab, log, watched, victim
        self.stop = lab.work / "stop"

    def start(self, nodes, iface=""):
        self.stop.unlink(missing_ok=True)
        return start_watched(self.lab, "--nodelist=" + ",".join(f"n{k}" for k in nodes), self.watched, "talk",
                             self.stop, nodes=len(nodes), MOOR_IFACE=iface, MOOR_LINK_TIMEOUT="3",
                             MOOR_SYSLOG=self.log.path)

    def finish(self, process):
        self.stop.touch()
        job = self.lab.finish(process)
        assert job.returncode == 0, job.stderr
        self.log.entries()

    def mend(self, fault):
        stage(self.lab, fault, self.victim, mend=True)
        assert eventually(lambda: "state UP" in self.lab.admin(self.victim, "ip link show ib0"))
        for node in self.lab.nodes:
            self.lab.admin(node, "ip neighbour flush dev ib0")

    def fine(self, nodes):
        self.finish(self.start(nodes))

    def before(self, nodes, fault="unplugged"):
        stage(self.lab, fault, self.victim)
        if fault == "unplugged":
            assert eventually(lambda: "state UP" not in self.lab.admin(self.victim, "ip link show ib0"))
        self.fine(nodes)
        self.mend(fault)

    def during(self, nodes, fault="unplugged"):
        process = self.start(nodes)
        if fault == "silent":
            await_heartbeats(self.lab, rails=2, nodes=[f"n{k}" for k in nodes])
        stage(self.lab, fault, self.victim)
        read_until(process.stderr, lambda text: "traffic continues on eno2" in text)
        self.finish(process)
        self.mend(fault)

    def fatal(self, nodes):
        process = self.start(nodes, iface="ib0")
        stage(self.lab, "unplugged", self.victim)
        assert self.lab.finish(process).returncode == 1
        self.mend("unplugged")


@pytest.mark.slow
def test_after_twenty_jobs_on_eight_nodes_the_flaky_cable_is_first_and_no_other_is_blamed(new_lab, watched):
    lab = new_lab(nodes=8)
    with SystemLog(lab) as log:
        cable = FlakyCable(lab, log, watched, "n5")
        jobs = [
            (None, cable.fine, range(1, 9)),
            ("fell back", cable.before, [4, 5, 6]),
            (None, cable.fine, [5, 8]),
            ("changed rails", cable.during, range(1, 9)),
            (None, cable.before, [1, 2, 3, 4]),
            ("fell back", cable.before, [5, 6]),
            (None, cable.fine, [2, 5, 7]),
            ("changed rails", cable.during, [1, 5]),
            ("fell back", cable.before, [1, 3, 5, 7], "silent"),
            (None, cable.fine, [3, 4, 5, 6]),
            ("ended", cable.fatal, [4, 5, 8]),
            (None, cable.before, [6, 7, 8], "silent"),
            ("changed rails", cable.during, [2, 4, 5, 6, 8], "silent"),
            (None, cable.fine, [1, 2]),
            ("fell back", cable.before, range(1, 9)),
            ("fell back", cable.before, [4, 5], "silent"),  # two nodes cannot tell whose cable it is
            (None, cable.fine, [4, 5]),
            ("changed rails", cable.during, [5, 6, 7]),
            (None, cable.before, [4, 6]),
            (None, cable.fine, range(1, 9)),
        ]
        assert len(jobs) == 20
        for _, run, *arguments in jobs:
            run(*arguments)
        history = log.history()
    hurt = [(str(number), [event]) for number, (event, *_) in enumerate(jobs, 1) if event]
    assert [(step["job"], step["events"]) for step in history["steps"]] == hurt
    assert len(log.received) == len(hurt)
    assert places(history, "cables") == places(history, "ports") == [("n5", "ib0", len(hurt) - 1)]
    assert places(history, "nodes") == [("n5", "", len(hurt) - 1)]
    assert places(history, "suspects") == [("n5", "ib0", 1)]


def test_a_fall_back_and_a_change_of_rails_leave_one_record_each_even_if_srun_is_killed(new_lab, watched):
    lab = new_lab(nodes=3)
    with SystemLog(lab) as log:
        cable = FlakyCable(lab, log, watched, "n2")
        cable.fine([1, 2])
        cable.before([1, 2, 3])
        process = cable.start([2, 3])
        stage(lab, "unplugged", "n2")
        read_until(process.stderr, lambda text: "traffic continues on eno2" in text)
        lab.kill("moor-agent hub|^srun ", "head")
        lab.cancel_jobs()
        lab.finish(process)
        history = log.history()
    assert [[step[key] for key in ("job", "step", "user", "nodes", "events", "network")]
            for step in history["steps"]] == [["2", "0", USER, "n[1-3]", ["fell back"], "eno2"],
                                              ["3", "0", USER, "n[2-3]", ["changed rails"], "eno2"]]
    assert places(history, "cables") == [("n2", "ib0", 2)] and history["suspects"] == []
    headlines = subprocess.check_output(["sed", "s/^[^:]*: [^:]*: //; s/;.*//"], text=True,
                                        input="\n".join(log.received))
    assert headlines.splitlines() == ["ib0 has no carrier on n2", "ib0 on n2 has no carrier"]


def test_every_launcher_names_its_job_and_a_step_counts_once(new_lab, hello, binary):
    lab = new_lab()
    stage(lab, "unplugged", "n2")
    name = 'a "b"; record={\\ é'
    spawner = binary("testsuite/cluster/programs/agreement.c")
    with SystemLog(lab) as log:
        def lines_of(*command):
            before = len(log.entries())
            job = lab.run(*command, MOOR_SYSLOG=log.path)
            assert job.returncode == 0, job.stderr
            return len(log.entries()) - before

        options = ["--quiet", "-N2", f"--job-name={name}"]
        assert lines_of("srun", *options, "--mpi=moor", "sh", "-c", f"{hello} && {hello}") == 1
        mpiexec = ["salloc", *options, "--ntasks-per-node=2", lab.installation / "bin/mpiexec"]
        assert lines_of(*mpiexec, hello) == 1
        assert lines_of(*mpiexec, "-n", "1", spawner, "spawn") == 1  # only the spawned job spans nodes
        lab.plugstack(None)
        assert lines_of("srun", *options, "--mpi=pmix", hello) == 1
        history = log.history()
    assert [(step["job"], step["step"], step["name"], step["user"]) for step in history["steps"]] == [
        (job, "0", name, USER) for job in "1234"]
    assert places(history, "cables") == [("n2", "ib0", 4)]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a lab with two users")
def test_root_sees_the_status_of_another_users_job_and_a_third_user_does_not(lab, watched):
    process = start_watched(lab, watched, "late", "root-has-looked")
    job = job_id(lab)
    [hub] = lab.processes("moor-agent hub")

    def status(*words, user="0", node="head"):
        return lab.run(lab.installation / "bin/moorctl", "status", "--json", *words, node=node, LAB_USER=user)

    for shown in (status(job), status(), status(f"--pid={hub}"), status("--here", job, node="n1")):
        assert (shown.returncode, shown.stderr) == (0, "")
        assert [rank["node"] for rank in json.loads(shown.stdout)["ranks"]] == lab.nodes
    assert (status(user="daemon").returncode, status(job, user="daemon").returncode) == (1, 2)
    (lab.work / "root-has-looked").touch()
    assert lab.finish(process).returncode == 0
