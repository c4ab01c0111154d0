"""Every way that Slurm starts a job gives one job, with every rank in its place."""

import json
import shutil

import pytest

from lab import hello_lines, places, the_message

TYPES = ["pmix", "moor", "none"]


@pytest.mark.parametrize("mpi", TYPES)
def test_ranks_are_pinned_to_the_fabric_and_say_nothing(lab, hello, mpi):
    assert hello_lines(lab.srun("-N2", "--ntasks-per-node=2", hello, mpi=mpi)) == [
        ["0", "4", "n1", "ib0", "10.2.0.1"], ["1", "4", "n1", "ib0", "10.2.0.1"],
        ["2", "4", "n2", "ib0", "10.2.0.2"], ["3", "4", "n2", "ib0", "10.2.0.2"]]


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
@pytest.mark.parametrize("layout, nodes", [
    (["-N3", "-n7"], "1111223"),
    (["-N3", "--ntasks-per-node=2", "--distribution=cyclic"], "123123"),
    (["-N2", "-n8", "--distribution=plane=2"], "11221122"),
    (["-N1", "-n3"], "111"),
    (["-n1"], "1"),
])
def test_any_layout_runs(lab, hello, mpi, layout, nodes):
    assert places(lab.srun(*layout, hello, mpi=mpi)) == [f"n{digit}" for digit in nodes]


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_the_components_of_a_heterogeneous_job_are_one_job(lab, hello, mpi):
    # Slurm 22.05's PMIx plugin can hang srun if two components end at once, whatever they ran.
    lingering = ["sh", "-c", f"{hello} && sleep 1"] if mpi == "pmix" else [hello]
    job = lab.srun("-n2", "-w", "n2", *lingering, ":", "-n3", "-N2", "-w", "n1,n3", hello, mpi=mpi)
    assert places(job) == ["n2", "n2", "n1", "n1", "n3"]


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_multi_prog_gives_each_rank_its_own_command(lab, hello, mpi):
    (lab.work / "programs.conf").write_text(f"0 {hello}\n1-2 env OTHER=yes {hello}\n")
    assert places(lab.srun("-N2", "-n3", "--multi-prog", "programs.conf", mpi=mpi)) == ["n1", "n1", "n2"]


def test_the_mpi_plugin_needs_no_spank_plugin(lab, hello):
    lab.plugstack(None)
    job = lab.srun("-N2", "-n3", hello, mpi="moor", MOOR_IFACE="eno2")
    assert [words[2:4] for words in hello_lines(job)] == [["n1", "eno2"], ["n1", "eno2"], ["n2", "eno2"]]


@pytest.mark.parametrize("layout, nodes", [(["-N3", "--ntasks-per-node=2", "-m", "cyclic"], "123123"),
                                           (["-N1", "-n2"], "11")])
def test_with_no_plugin_at_all_pmix_brings_the_agents_together(lab, hello, layout, nodes):
    lab.plugstack(None)
    assert places(lab.srun(*layout, hello)) == [f"n{digit}" for digit in nodes]


def test_with_no_plugin_the_job_still_takes_the_fabric(lab, hello):
    lab.plugstack(None)
    job = lab.srun("-N2", hello, MOOR_EXPLAIN="1")
    assert " on ib0, proved" in the_message(job)


def test_tasks_that_nothing_can_join_stop_and_name_the_option(lab, hello):
    lab.plugstack(None)
    job = lab.srun("-N2", hello, mpi="none")
    assert job.returncode != 0 and job.stdout == ""
    assert "one of 2 tasks" in job.stderr and "--mpi=pmix" in job.stderr


@pytest.mark.parametrize("arguments", ["", None])
def test_a_bare_run_in_a_batch_script_is_a_singleton(lab, hello, arguments):
    lab.plugstack(arguments)
    assert places(lab.sbatch(f"{hello}", "-N2", "--ntasks-per-node=2")) == ["n1"]


def test_ranks_of_another_launcher_within_a_step_do_not_run_alone(lab, hello):
    job = lab.srun("-n1", "env", "PMI_SIZE=4", "PMI_RANK=0", hello)
    assert job.returncode != 0 and "one of 4 tasks" in the_message(job)


def test_ranks_that_select_differently_are_told_once(lab, hello):
    script = f"MOOR_IFACE=ib0,eno$((SLURM_LOCALID + 1)) exec {hello}"
    job = lab.srun("-N2", "--ntasks-per-node=2", "sh", "-c", script)
    assert job.returncode == 0
    assert "MOOR_IFACE=ib0,eno1" in the_message(job) and "MOOR_IFACE=ib0,eno2" in the_message(job)


def test_mpiexec_works_inside_a_step(lab, hello, installation):
    job = lab.srun("-N2", installation / "bin/mpiexec", "-n", "2", hello)
    assert sorted(words[:3] for words in hello_lines(job)) == [
        ["0", "2", "n1"], ["0", "2", "n2"], ["1", "2", "n1"], ["1", "2", "n2"]]


@pytest.mark.parametrize("launcher", ["srun", "sbatch", "salloc"])
def test_the_option_reaches_the_ranks_from_every_command(lab, hello, launcher):
    if launcher == "srun":
        job = lab.srun("-N2", "--moor-iface=eno2", hello)
    elif launcher == "sbatch":
        job = lab.sbatch(f"srun --mpi={lab.mpi} {hello}", "-N2", "--moor-iface=eno2")
    else:
        job = lab.run("salloc", "--quiet", "-N2", "--moor-iface=eno2", "srun", "--mpi=moor", hello)
    assert [words[3:] for words in hello_lines(job)] == [["eno2", "10.1.0.1"], ["eno2", "10.1.0.2"]]


def test_a_step_that_exports_nothing_still_finds_its_hub(lab, hello, installation):
    job = lab.srun("-N2", "--export=NONE", shutil.which("env"), f"LD_LIBRARY_PATH={installation}/lib", hello,
                   mpi="none")
    assert places(job) == ["n1", "n2"]


def test_what_a_wrapper_sets_just_before_the_program_counts(lab, hello):
    job = lab.srun("-N2", "env", "MOOR_IFACE=eno2", "MOOR_EXPLAIN=1", hello)
    assert " on eno2, proved" in the_message(job)


def test_the_explanation_is_one_table_with_the_time_of_each_phase(lab, hello):
    table = the_message(lab.srun("-N3", "--ntasks-per-node=2", "--moor-explain", hello))
    assert table.startswith("moor: 6 ranks on 3 nodes")
    assert all(word in table for word in ["10.2.0.", "docker0", "survey", "libfabric", "probe"]), table


def test_the_explanation_in_json_replays_to_the_same_choice(lab, hello, installation):
    job = lab.srun("-N2", "--moor-explain=json", "--moor-iface=eno2", hello)
    assert job.returncode == 0 and json.loads(job.stderr)
    (lab.work / "report.json").write_text(job.stderr)
    replay = lab.run(installation / "bin/moorctl", "explain", "--from", "report.json")
    assert " on eno2, proved" in replay.stdout


def test_a_wrapper_may_wait_for_all_its_descendants(lab, hello):
    wrapper = ("import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER\n"
               "os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])\n"
               "try:\n    while True: assert os.wait()[1] == 0\nexcept ChildProcessError: pass")
    assert len(places(lab.srun("-N2", "-n4", "/usr/bin/python3", "-c", wrapper, hello, timeout=20))) == 4


def test_a_wrapper_may_close_every_descriptor(lab, hello):
    wrapper = "import subprocess, sys; sys.exit(subprocess.run(sys.argv[1:], close_fds=True).returncode)"
    assert places(lab.srun("-N2", "-n3", "/usr/bin/python3", "-c", wrapper, hello)) == ["n1", "n1", "n2"]


@pytest.mark.parametrize("arguments", ["", None])
def test_a_program_that_a_rank_runs_is_a_job_of_its_own(lab, hello, arguments):
    lab.plugstack(arguments)
    job = lab.srun("-N2", hello, f"run={hello}")
    assert sorted(words[:3] for words in hello_lines(job)) == [
        ["0", "1", "n2"], ["0", "2", "n1"], ["1", "2", "n2"]]


@pytest.mark.parametrize("arguments", ["", None])
def test_tasks_may_run_programs_in_turn_each_with_its_own_plan(lab, hello, arguments):
    lab.plugstack(arguments)
    script = f"{hello}; MOOR_IFACE=eno2 {hello}"
    job = lab.srun("-N2", "--ntasks-per-node=2", "sh", "-ec", script, MOOR_EXPLAIN="1")
    assert (job.returncode, len(job.stdout.splitlines())) == (0, 8), job.stderr
    assert job.stderr.index(" on ib0, proved") < job.stderr.index(" on eno2, proved")


def test_a_failed_program_does_not_take_an_interactive_shell_with_it(lab, hello):
    job = lab.srun("-n1", "sh", "-c", f"{hello} rank=0 abort=5; echo $?; {hello}")
    assert job.returncode == 0
    assert [line.split()[0] for line in job.stdout.splitlines()] == ["0", "5", "0"]


def test_one_node_loads_neither_libfabric_nor_pmix(lab, hello):
    job = lab.srun("-N1", "-n2", hello, "run=cat /proc/$PPID/maps")
    assert "libmpi.so" in job.stdout
    assert "libfabric" not in job.stdout and "libpmix" not in job.stdout


@pytest.mark.slow
def test_thirty_two_nodes_agree(new_lab, hello):
    lab = new_lab(nodes=32)
    assert places(lab.srun("-N32", hello, timeout=300)) == lab.nodes
