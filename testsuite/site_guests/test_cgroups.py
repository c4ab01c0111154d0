"""Jobs of an ordinary user where Slurm tracks, binds, limits and accounts tasks with cgroup v2."""

import re
import subprocess

import pytest

from guests import PATIENCE
from lab import USER, eventually, places, the_message
from watching import read_until

MiB = 1 << 20
FULL = ("-N2", "-n4")
ON_BOTH = ["n1", "n1", "n2", "n2"]


@pytest.fixture
def guests(guests):
    """No job may leave a cgroup, or anything in shared memory."""
    yield guests
    script = "find /sys/fs/cgroup -name cgroup.procs -path '*/step_*'; find /dev/shm -type f"

    def left():
        return "".join(guests.admin(node, script) for node in guests.nodes)

    assert eventually(lambda: not left(), 60), left()


@pytest.fixture(scope="module")
def glutton(binary):
    return binary("testsuite/site_guests/programs/glutton.c")


def start_waiting(guests, hello, file="never"):
    process = guests.start("srun", "--quiet", *FULL, "--cpu-bind=threads", hello, f"until={file}")
    read_until(process.stdout, lambda text: text.count("\n") == 4, PATIENCE)
    return process


def processes_on(guests, node, pattern):
    """The user, the cgroup and the allowed CPUs of each."""
    script = f"""for id in $(pgrep -f '{pattern}'); do
                     echo $(ps -o user= $id) $(cat /proc/$id/cgroup) \\
                          $(sed -n 's/^Cpus_allowed_list://p' /proc/$id/status)
                 done"""
    return [line.split() for line in guests.admin(node, script).splitlines()]


@pytest.mark.parametrize("mpi, plugin", [("none", ""), ("pmix", ""), ("moor", None), ("pmi2", None)])
def test_a_job_runs(guests, srun_offers, hello, mpi, plugin):
    srun_offers(f"--mpi={mpi}")
    guests.plugstack(plugin)
    assert places(guests.srun(*FULL, hello, mpi=mpi)) == ON_BOTH


def test_mpiexec_runs_a_job_in_an_allocation(guests, hello):
    job = guests.run("salloc", "--quiet", *FULL, guests.installation / "bin/mpiexec", hello)
    assert places(job) == ON_BOTH


def test_ranks_stay_on_their_cpus_and_the_agent_stays_in_the_step(guests, hello):
    process = start_waiting(guests, hello, file="places-seen")
    for node in guests.nodes:
        ranks = sorted(processes_on(guests, node, f"^{hello}"))
        [agent] = processes_on(guests, node, "^[^ ]*moor-agent agent")
        assert [(user, cgroup.rsplit("/", 1)[1], cpus) for user, cgroup, cpus in ranks] == [
            (USER, "task_0", "0"), (USER, "task_1", "1")]
        step = re.match(r".*/step_0/", ranks[0][1])[0]
        assert (agent[0], agent[1].startswith(step), agent[2]) == (USER, True, "0-1")
    (guests.work / "places-seen").touch()
    assert guests.finish(process).returncode == 0


def test_slurm_accounts_for_the_memory_of_a_rank(guests, glutton):
    """On one node, because Slurm 22.05 looks for the other nodes' tasks in the wrong cgroups."""
    process = guests.start("srun", "--quiet", "-wn1", "-n2", glutton, 200, "accounts-seen")
    read_until(process.stdout, lambda text: text == "taken\n", PATIENCE)
    step = guests.run("squeue", "--noheader", "--steps", "--format=%i").stdout.strip()
    usage = guests.run("sstat", "--noheader", "--parsable2", "--noconvert", "--jobs", step,
                       "--format=NTasks,MaxRSS,MaxRSSTask,MaxRSSNode")
    (guests.work / "accounts-seen").touch()
    assert guests.finish(process).returncode == 0
    tasks, most, task, node = usage.stdout.strip().split("|")
    assert (tasks, task, node) == ("2", "1", "n1")
    assert int(most) >= 200 * MiB  # Slurm 22.05 reports about twice the size


def test_a_rank_that_exceeds_the_memory_limit_is_named_and_ends_the_job(guests, glutton):
    job = guests.srun(*FULL, "--mem=128M", glutton, 512, "/")
    assert job.returncode != 0 and "Out Of Memory" in job.stderr
    assert the_message(job).startswith("moor: rank 3 on n2 ")


def test_a_cancelled_job_leaves_nothing(guests, hello):
    process = start_waiting(guests, hello)
    guests.cancel_jobs()
    assert guests.finish(process).returncode != 0


@pytest.fixture
def waiting_srun(guests, srun_offers):
    """With this option, a task has ended only when its cgroup is empty. One task's holds the agent."""
    srun_offers("--wait-for-children")

    def run(*command):
        try:
            return guests.srun("--wait-for-children", *FULL, *command, timeout=90)
        except subprocess.TimeoutExpired:  # scancel does not end such a step, and later tests need the nodes
            for node in guests.nodes:
                guests.admin(node, "find /sys/fs/cgroup -path '*/step_*/user/cgroup.kill' "
                                   "-exec sh -c 'echo 1 >$0' {} ';' || true")
            raise

    return run


def test_a_step_that_waits_for_children_ends(waiting_srun):
    job = waiting_srun("true")
    assert (job.returncode, job.stdout, job.stderr) == (0, "", "")


def test_a_step_that_waits_for_children_ends_after_those_in_the_background(waiting_srun):
    job = waiting_srun("sh", "-c", "(sleep 5; echo $SLURM_PROCID) &")
    assert (job.returncode, sorted(job.stdout.split()), job.stderr) == (0, ["0", "1", "2", "3"], "")


def test_an_mpi_job_that_waits_for_children_ends(waiting_srun, hello):
    assert places(waiting_srun(hello)) == ON_BOTH


def test_an_mpi_job_that_waits_for_children_may_leave_its_ranks_in_the_background(waiting_srun, hello):
    assert places(waiting_srun("sh", "-c", f"(sleep 5; exec {hello}) &")) == ON_BOTH
