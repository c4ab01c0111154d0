"""Single copy where Yama lets a process read only its descendants: whom a rank names, and who gets in."""

import json

import pytest

from guests import PATIENCE
from watching import read_until

# The program, its launcher's process on the node, and whether the SPANK plugin is loaded.
LAUNCHERS = {
    "srun": ("srun --quiet -wn1 -n2 --mpi=none", "slurmstepd", True),
    "moor": ("srun --quiet -wn1 -n2 --mpi=moor", "slurmstepd", False),
    "pmix": ("srun --quiet -wn1 -n2 --mpi=pmix", "slurmstepd", False),
    "pmi2": ("srun --quiet -wn1 -n2 --mpi=pmi2", "slurmstepd", False),
    "mpiexec": ("{bin}/mpiexec -n 2", "moor-agent", True),
    "mpiexec-in-step": ("srun --quiet -wn1 -n1 -c2 {bin}/mpiexec -hosts localhost -n 2", "moor-agent", True),
    "hydra": ("mpiexec.mpich -n 2", "hydra_pmi_proxy", True),
    "openmpi": ("mpiexec.openmpi --oversubscribe -n 2", "mpiexec.openmpi", True),
}

# Each shell has more to do afterwards, so it stays.
WRAPPER = ("sh", "-c", '"$@"; exit', "sh")
WRAPPERS = (*WRAPPER, "timeout", PATIENCE, *WRAPPER)

# The program starts once its parent has gone. The task lasts until the program closes its output.
ORPHANING = ("bash", "-c", """
    (parent=$BASHPID; (timeout 60 tail -s 0.1 -f --pid=$parent /dev/null; exec "$@") &) | cat""", "bash")

NEW_PIDS = ("unshare", "--map-current-user", "--pid", "--fork")


@pytest.fixture
def outcome(guests, srun_offers, binary):
    """Gives what both ranks of programs/single_copy.c print."""
    program = binary("testsuite/site_guests/programs/single_copy.c")

    def run(launcher, *wrappers, above=(), **variables):
        text, _, has_plugin = LAUNCHERS[launcher]
        command = text.format(bin=guests.installation / "bin").split()
        if command[-1].startswith("--mpi="):
            srun_offers(command[-1])
        guests.plugstack("" if has_plugin else None)
        job = guests.run(*above, *command, *wrappers, program, **variables)
        assert (job.returncode, job.stderr) == (0, "")
        first, second = job.stdout.splitlines()
        assert first == second
        return first

    return run


@pytest.fixture
def set_scope(guests):
    def write(scope):
        guests.admin("n1", f"echo {scope} >/proc/sys/kernel/yama/ptrace_scope")

    yield write
    write(1)


@pytest.mark.parametrize("wrappers", [(), WRAPPERS], ids=["bare", "wrapped"])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_name_their_launcher_and_copy_once(outcome, launcher, wrappers):
    assert outcome(launcher, *wrappers) == f"{LAUNCHERS[launcher][1]} once"


@pytest.mark.parametrize("launcher", ["hydra", "openmpi"])
def test_an_orphan_does_not_name_a_subreaper_above_the_job(outcome, binary, launcher):
    subreaper = binary("testsuite/site_guests/programs/subreaper.c")
    assert outcome(launcher, *ORPHANING, above=[subreaper]) == "nobody twice"


def test_an_orphan_does_not_name_init(outcome):
    assert outcome("hydra", *ORPHANING) == "nobody twice"


def test_an_orphan_under_mpiexec_still_names_the_agent(outcome):
    assert outcome("mpiexec", *ORPHANING) == "moor-agent once"


@pytest.mark.parametrize("inside", [(), WRAPPER, WRAPPERS, ("--mount-proc", *WRAPPERS)],
                         ids=["as-init", "under-init", "outer-proc", "own-proc"])
def test_a_rank_whose_launcher_is_outside_its_pid_namespace_names_nobody(outcome, inside):
    assert outcome("srun", *NEW_PIDS, *inside) == "nobody twice"


def test_a_whole_job_in_a_pid_namespace_copies_once(outcome):
    assert outcome("mpiexec", *WRAPPER, above=[*NEW_PIDS, "--mount-proc"]) == "moor-agent once"


def test_a_rank_names_nobody_with_single_copy_off(outcome):
    assert outcome("srun", MOOR_SINGLE_COPY="off") == "nobody twice"


@pytest.mark.parametrize("scope, expected", [(0, "nobody once"), (2, "nobody twice")])
def test_a_rank_names_nobody_where_that_would_change_nothing(outcome, set_scope, scope, expected):
    set_scope(scope)
    assert outcome("srun") == expected


def test_the_users_other_processes_cannot_open_a_ranks_memory(guests, hello, set_scope):
    process = guests.start("srun", "--quiet", "-wn1", "-n2", hello, "until=memory-tried")
    read_until(process.stdout, lambda text: text.count("\n") == 2, PATIENCE)
    rank = guests.admin("n1", f"pgrep -n -f '^{hello}'").strip()
    attempt = ("head", "-c0", f"/proc/{rank}/mem")
    refused = guests.run(*attempt)
    set_scope(0)
    allowed = guests.run(*attempt)
    (guests.work / "memory-tried").touch()
    assert guests.finish(process).returncode == 0
    assert "Permission denied" in refused.stderr
    assert (allowed.returncode, allowed.stderr) == (0, "")


@pytest.mark.parametrize("scope, fact", [(0, "not limited by Yama"), (1, "within a job step"),
                                         (2, "forbidden by Yama")])
def test_doctor_tells_what_yama_allows(guests, set_scope, scope, fact):
    set_scope(scope)
    job = guests.run(guests.installation / "bin/moorctl", "doctor", "--json")
    report = json.loads(job.stdout)
    assert (job.returncode, report["nodes"][0]["facts"]["single copy"]) == (0, fact)
    assert ("kernel.yama.ptrace_scope is 2" in json.dumps(report["findings"])) == (scope == 2)
