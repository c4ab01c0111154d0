"""The plugins fit a site as it is set up: its firewall, its ports, its prologs and its Slurm's options."""

import os
import re

import pytest

from lab import PROLOG_LINE, await_hello_lines, drop, eventually, places, set_prolog, the_message

ONLY_SRUNS_PORTS = "iifname eno2 tcp flags & (syn | ack) == syn tcp dport != { 6817, 16000-16099 }"


def hub_listeners(lab):
    return [row.split()[3] for row in lab.admin("head", "ss -Hltnp").splitlines() if "moor-agent" in row]


def hold_launch(lab, node):
    """Gives the file that lets the node's prolog finish."""
    gate = lab.work / "gate"
    set_prolog(lab, node, f"until [ -e {gate} ]; do sleep 0.02; done")
    return gate


def test_a_task_starts_while_its_agent_still_dials_a_firewalled_hub(new_lab):
    lab = new_lab()
    drop(lab, "head", "tcp dport 15000-15031")
    job = lab.srun("-N2", "sh", "-c", "ss -Htn state syn-sent | grep -c :150", mpi="none",
                   MOOR_PORTS="15000-15031")
    assert (job.returncode, job.stdout, job.stderr) == (0, "1\n1\n", "")


def test_as_many_sruns_fit_in_their_range_as_without_the_plugin(new_lab):
    lab = new_lab(nodes=2, conf="SrunPortRange=16000-16031")  # four for each of eight
    steps = []
    for _ in range(8):
        steps.append(lab.start_srun("-n1", "--mem=10", "sh", "-c",
                                    "echo up; until [ -e go ]; do sleep 0.05; done", mpi="none"))
        await_hello_lines(steps[-1], 1)
    assert hub_listeners(lab) == []
    (lab.work / "go").touch()
    assert [(job.returncode, job.stderr) for job in map(lab.finish, steps)] == [(0, "")] * 8


def test_a_queued_srun_has_no_hub(lab):
    queued = lab.start_srun("--hold", "true", mpi="none")
    assert eventually(lambda: lab.run("squeue", "--noheader").stdout)
    helpers = lab.processes("moor-agent")
    lab.cancel_jobs()
    lab.finish(queued)
    assert helpers == []


def test_the_hub_borrows_a_port_of_sruns_until_its_agents_have_joined(new_lab, hello):
    lab = new_lab(conf=f"SrunPortRange=16000-16099\n{PROLOG_LINE}")
    drop(lab, "head", ONLY_SRUNS_PORTS)
    gate = hold_launch(lab, "n2")
    process = lab.start_srun("-N2", hello, "until=go", mpi="moor")
    [listener] = eventually(lambda: hub_listeners(lab))
    assert re.fullmatch(r"\*:160\d\d", listener)
    gate.touch()
    await_hello_lines(process, 2)
    assert hub_listeners(lab) == []
    (lab.work / "go").touch()
    assert lab.finish(process).returncode == 0


def test_with_no_in_addr_any_the_hub_listens_only_at_its_hosts_name(new_lab, hello):
    lab = new_lab(conf=f"CommunicationParameters=NoInAddrAny\n{PROLOG_LINE}")
    gate = hold_launch(lab, "n2")
    process = lab.start_srun("-N2", hello)
    [listener] = eventually(lambda: hub_listeners(lab))
    gate.touch()
    assert listener.startswith("10.1.0.254:") and places(lab.finish(process)) == ["n1", "n2"]


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_a_step_can_turn_the_plugins_off(lab, export):
    lab.plugstack("deny=ib*")
    job = lab.srun("-N2", f"--export={export}", "/bin/sh", "-c", "env; ps -e -o args=", MOOR_PLUGIN="off")
    assert (job.returncode, job.stderr) == (0, "")
    assert not re.search(r"^(MOOR_RANK|MOOR_LOCAL|SLURM_MOOR)|/moor-agent", job.stdout, re.MULTILINE)


def test_with_the_plugins_off_ranks_meet_by_pmix_and_an_option_is_not_lost_in_silence(lab, hello):
    job = lab.srun("-N2", "--moor-iface=eno2", hello, mpi="pmix", MOOR_PLUGIN="off")
    assert job.returncode == 0 and len(job.stdout.splitlines()) == 2
    assert "ignoring the --moor- options" in the_message(job)
    assert "neither on nor off" in the_message(lab.srun("true", MOOR_PLUGIN="of"))


def test_a_node_with_a_slow_prolog_is_waited_for_and_named(new_lab, hello):
    """The ranks cannot load PMIx, so the job fails if it gives up on the hub."""
    lab = new_lab(conf=PROLOG_LINE)
    gate = hold_launch(lab, "n2")
    (lab.work / "libpmix.so.2").write_text("not a library")
    process = lab.start_srun("-N2", "sh", "-c", f"LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH exec {hello}",
                             mpi="pmix", MOOR_LATE_REPORT="6")
    assert "still waiting for rank 1 to call MPI_Init" in process.stderr.readline()
    gate.touch()
    assert places(lab.finish(process)) == ["n1", "n2"]


@pytest.mark.parametrize("is_heterogeneous", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_running_node_that_cannot_reach_the_hub_makes_all_meet_by_pmix(new_lab, hello, is_heterogeneous):
    # Slurm 22.05's PMIx plugin can hang when two components end together.
    components = ["-N1", "-wn1", hello, ":", "-N1", "-wn2", "sh", "-c", f"{hello}; sleep 1"]
    layout = components if is_heterogeneous else ["-N2", hello]
    lab = new_lab()
    drop(lab, "head", "ip saddr 10.1.0.2 tcp dport 15000-15031")
    job = lab.srun(*layout, mpi="pmix", MOOR_PORTS="15000-15031", timeout=25)
    assert places(job) == ["n1", "n2"]


def test_srun_async_runs_other_programs_and_tells_moors_why_not(new_lab, lab, hello):
    if "--async" not in lab.run("srun", "--help").stdout:
        pytest.skip("srun --async needs Slurm 26.05")
    lab = new_lab(conf="SlurmctldParameters=enable_stepmgr\nPrologFlags=Contain")
    job = lab.sbatch(f"""srun --async -N2 -o other.out hostname
                         srun --async -N2 -o moor.out {hello}
                         until [ -s other.out ] && [ -s moor.out ]; do sleep 0.1; done""", "-N2", "--stepmgr")
    assert job.returncode == 0, job.stderr
    assert "srun --async exits before the step starts" in (lab.work / "moor.out").read_text()
    assert (lab.work / "other.out").read_text().startswith("n")


def test_cray_shasta_with_no_plugin_is_not_blamed_on_a_wrapper(lab, hello):
    lab.plugstack(None)
    job = lab.srun("-N2", "env", "SLURM_MPI_TYPE=cray_shasta", "PMI_SIZE=2", "PMI_RANK=0", hello, mpi="none")
    assert job.returncode != 0 and "try: srun --mpi=pmix" in job.stderr and "Python" not in job.stderr


def test_a_rank_with_no_agent_ends_the_step_though_scancel_is_not_in_its_path(new_lab, hello):
    lab = new_lab()
    lab.admin("n2", f"mount --bind /dev/null {lab.installation}/libexec/moor-mpi/moor-agent")
    job = lab.srun("-N2", "env", "PATH=/nowhere", hello, mpi="moor", timeout=25)
    assert job.returncode != 0 and "finds no agent on n2" in job.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_a_rank_whose_name_another_user_holds_is_still_that_rank(lab, hello):
    script = f"echo $(id -u) $MOOR_RANK_TICKET; until [ -e held ]; do sleep 0.02; done; {hello}"
    process = lab.start_srun("-N2", "--nodelist=n1,n2", "sh", "-c", script)
    tickets = [process.stdout.readline() for _ in range(2)]
    user, agent = next(re.search(r"^(\d+) .*\+rank=0\+.*agent=([^+]*)", ticket).groups()
                       for ticket in tickets if "+rank=0+" in ticket)
    holder = lab.start("/usr/bin/python3", "-c",
                       "import os, socket, time; name = socket.socket(socket.AF_UNIX)\n"
                       f"name.bind('\\0moor/rank/{user}/0/{agent}'); name.listen(); open('held', 'w')\n"
                       "while os.path.exists('held'): time.sleep(0.02)", node="n1", LAB_USER="daemon")
    job = lab.finish(process)
    (lab.work / "held").unlink()
    lab.finish(holder)
    assert places(job) == ["n1", "n2"]
