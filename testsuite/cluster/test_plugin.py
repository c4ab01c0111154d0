"""The plugins are harmless: to steps that are not Moor's, to the daemons, and to other users."""

import os
import re
import shutil
import subprocess

import pytest

from lab import PROLOG_LINE, await_hello_lines, places, set_prolog, the_message

BAD_ARGUMENTS = ["ports=9-1", "iface=10.0.0.0/99", "fallback=perhaps"]


def test_a_task_differs_only_by_the_variables_of_its_rank(lab):
    def task():
        script = "env | cut -d= -f1; ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status"
        job = lab.srun("-N1", "sh", "-c", script, mpi="none")
        assert (job.returncode, job.stderr) == (0, "")
        return set(job.stdout.splitlines())

    with_plugin = task()
    lab.plugstack(None)
    assert with_plugin ^ task() == {"MOOR_RANK", "MOOR_RANK_COUNT", "MOOR_RANK_IFACE", "MOOR_RANK_ADDR",
                                    "MOOR_RANK_TICKET", "MOOR_RANK_JOB", "MOOR_RANK_STEP", "MOOR_LOCAL_RANK",
                                    "MOOR_LOCAL_COUNT"}


def test_a_task_has_no_child_that_it_did_not_start(lab):
    assert lab.srun("-N1", "/usr/bin/python3", "-c", "import os; os.wait()").stderr.count("ChildProcessError")


def test_tasks_that_are_not_mpi_may_end_in_any_way_and_order(lab):
    job = lab.srun("-N2", "sh", "-c", "[ $SLURM_PROCID = 0 ] && exit 3; sleep 1.5; echo done", mpi="none")
    assert (job.returncode, job.stdout) == (3, "done\n")
    assert "moor" not in job.stderr


def test_a_step_that_is_not_mpi_never_loads_libfabric(lab):
    process = lab.start("srun", "--quiet", "-N2", "sh", "-c", "echo up; exec sleep 60")
    await_hello_lines(process, 2)
    helpers = lab.processes("moor-agent") + lab.processes("slurmstepd")
    maps = lab.admin("head", "cat " + " ".join(f"/proc/{helper}/maps" for helper in helpers))
    lab.cancel_jobs()
    lab.finish(process)
    assert "spank_moor.so" in maps and "moor-agent" in maps and "libfabric" not in maps


@pytest.mark.skipif(not shutil.which("mpicc.openmpi"), reason="Open MPI is not installed")
def test_another_mpi_runs_as_it_would_without_the_plugin(lab, source):
    subprocess.run(["mpicc.openmpi", source / "testsuite/cluster/programs/hello.c", "-o", lab.work / "other"],
                   check=True)
    job = lab.srun("-N2", "./other", mpi="pmix", LD_LIBRARY_PATH="", OMPI_MCA_pml="ob1",
                   OMPI_MCA_btl="tcp,self", OMPI_MCA_btl_tcp_if_include="eno2")
    assert (job.returncode, len(job.stdout.splitlines())) == (0, 2), job.stderr
    assert "moor" not in job.stderr


@pytest.mark.parametrize("argument", BAD_ARGUMENTS)
def test_a_bad_argument_stops_only_moors_jobs_and_drains_nothing(lab, hello, argument):
    lab.plugstack(argument)
    job = lab.sbatch(f"srun hostname; srun --mpi={lab.mpi} {hello}", "-N2")
    assert job.returncode != 0 and sorted(job.stdout.split()) == ["n1", "n2"]
    assert argument in the_message(job)


def test_a_misspelt_argument_gets_one_suggestion_and_the_job_runs(lab, hello):
    lab.plugstack("ifaec=eno2")
    job = lab.srun("-N2", "--ntasks-per-node=2", hello)
    assert job.returncode == 0
    assert "ifaec" in the_message(job) and "iface" in the_message(job)


@pytest.mark.parametrize("command", [["srun"], ["sbatch", "--wrap"], ["salloc"]])
def test_a_bad_option_is_refused_where_it_is_typed(lab, command):
    job = lab.run(command[0], "--moor-iface=10.2.0.0/99", *command[1:], "hostname")
    assert job.returncode != 0 and job.stdout == ""
    assert "10.2.0.0/99" in the_message(job)


def test_text_in_an_option_stays_text(lab, hello):
    job = lab.srun("-N2", "--moor-iface=$(touch${IFS}was-run)%s%n{}", hello)
    assert job.returncode != 0 and "%s%n{}" in the_message(job)
    assert not (lab.work / "was-run").exists()


def break_agent(lab, node):
    lab.admin(node, f"mount --bind /bin/false {lab.installation}/libexec/moor-mpi/moor-agent")


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_a_node_with_a_broken_installation_leaves_no_other_waiting(new_lab, hello, mpi):
    lab = new_lab()
    break_agent(lab, "n2")
    assert sorted(lab.srun("-N2", "hostname", mpi=mpi).stdout.split()) == ["n1", "n2"]
    job = lab.srun("-N2", hello, mpi=mpi)
    assert job.returncode != 0
    assert re.match("moor: .*(agent on n2|agent for rank 1 on n2)", job.stderr), job.stderr


def test_a_broken_node_ends_a_step_that_another_has_yet_to_launch(new_lab, hello):
    lab = new_lab(conf=PROLOG_LINE)
    set_prolog(lab, "n1", "sleep 2")
    break_agent(lab, "n2")
    job = lab.srun("-N2", hello, mpi="moor", timeout=25)
    assert job.returncode != 0 and "finds no agent on n2" in job.stderr, job.stderr


def test_a_node_that_lacks_the_plugin_makes_all_meet_by_pmix(new_lab, hello):
    lab = new_lab()
    lab.admin("n2", f"mount --bind /dev/null {lab.folder}/plugstack.conf")
    assert places(lab.srun("-N2", "--ntasks-per-node=2", hello)) == ["n1", "n1", "n2", "n2"]


@pytest.mark.slow
def test_a_task_that_exits_without_mpi_ends_a_job_that_has_regrouped(new_lab, hello):
    lab = new_lab(nodes=3)
    lab.admin("n2", f"mount --bind /dev/null {lab.folder}/plugstack.conf")
    job = lab.srun("-N3", "sh", "-c", f"[ $SLURM_PROCID = 2 ] && exec sleep 8; exec {hello}")
    assert job.returncode != 0 and "rank 2 on n3 exited with status 0 without calling MPI_Init" in job.stderr


def test_a_hub_that_cannot_be_reached_is_done_without_and_the_options_still_count(new_lab, hello):
    lab = new_lab()
    lab.admin("head", f"mount --bind /bin/false {lab.installation}/libexec/moor-mpi/moor-agent")
    job = lab.srun("-N2", "--moor-iface=eno2", "--moor-explain", hello, mpi="pmix")
    assert job.returncode == 0 and " on eno2, proved" in the_message(job)

    job = lab.srun("-N2", hello, mpi="moor")
    assert job.returncode != 0 and "cannot reach the job's hub" in job.stderr


def test_the_secret_is_in_no_task_environment_and_on_no_command_line(lab):
    job = lab.srun("-N2", "sh", "-c", "env; ps -e -o args=")
    assert "SLURM_MOOR" not in job.stdout
    roles = {line.split("moor-agent")[1] for line in job.stdout.splitlines() if "/moor-agent" in line}
    assert roles == {" hub", " agent"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_the_agent_admits_only_the_jobs_user(lab, hello):
    process = lab.start("srun", "--quiet", "--mpi=moor", "-N2", hello, "until=other-user-has-tried")
    await_hello_lines(process, 2)
    name = re.search(r"@(moor/agent/\S+)", lab.admin("n1", "ss -Hxl"))[1]
    caller = ("import socket, select; line = socket.socket(socket.AF_UNIX)\n"
              f"line.connect('\\0{name}')\n"
              "print('closed' if select.select([line], [], [], 2)[0] else 'open')")
    assert lab.run("/usr/bin/python3", "-c", caller, node="n1", LAB_USER="daemon").stdout == "closed\n"
    assert lab.run("/usr/bin/python3", "-c", caller, node="n1").stdout == "open\n"
    (lab.work / "other-user-has-tried").touch()
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")


def two_sockets_with_ib0_on_the_second():
    def part(kind, index, cpus, inside=""):
        return (f'<object type="{kind}" os_index="{index}" cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" '
                f'nodeset="0x1" complete_nodeset="0x1">{inside}</object>')

    card = ('<object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0207 [15b3:101b] [15b3:0007] 00">'
            '<object type="OSDev" name="ib0" osdev_type="2"/></object>')
    sockets = part("Package", 0, 1, part("PU", 0, 1)) + part("Package", 1, 2, part("PU", 1, 2) + card)
    machine = part("Machine", 0, 3, part("NUMANode", 0, 3) + sockets)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">{machine}</topology>\n'


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="binding needs CPUs 0 and 1")
def test_bind_yes_narrows_a_task_within_what_slurm_allows_and_never_against_the_user(new_lab):
    lab = new_lab(nodes=1, cpus=2)
    (lab.work / "node.xml").write_text(two_sockets_with_ib0_on_the_second())

    def cpus(*options):
        job = lab.run("salloc", "--quiet", "--exclusive", *lab.srun_command(), *options,
                      "grep", "Cpus_allowed_list", "/proc/self/status",
                      HWLOC_XMLFILE="node.xml", MOOR_IFACE="ib0")
        return sorted(line.split()[1] for line in job.stdout.splitlines())

    assert cpus("-n1") == ["0-1"]
    lab.plugstack("bind=yes")
    assert cpus("-n1") == ["1"]
    assert cpus("-n2") == ["0", "1"]
    assert cpus("-n1", "--cpu-bind=mask_cpu:3") == ["0-1"]
