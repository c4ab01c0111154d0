"""However a job goes wrong on one node, it ends on all, with one message, and leaves nothing behind."""

import signal
import time

import pytest

from lab import await_hello_lines, eventually, places, the_message

# The --mpi type, and the SPANK plugin's arguments; None is no SPANK plugin.
LAUNCHES = [("pmix", ""), ("moor", ""), ("moor", None), ("pmix", None)]


@pytest.mark.parametrize("mpi, arguments", LAUNCHES)
def test_an_abort_gives_srun_its_code(lab, hello, mpi, arguments):
    lab.plugstack(arguments)
    job = lab.srun("-N2", "--ntasks-per-node=2", hello, "rank=2", "abort=7", mpi=mpi)
    assert job.returncode == 7
    assert "rank 2 on n2 called MPI_Abort" in the_message(job)


@pytest.mark.parametrize("mpi", ["pmix", "pmi2"])
def test_with_no_plugin_an_abort_right_after_other_output_keeps_its_message(lab, hello, mpi):
    lab.plugstack(None)
    for _ in range(5):
        assert "called MPI_Abort" in the_message(lab.srun("-N2", hello, "abort=7", mpi=mpi))


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_an_abort_ends_ranks_that_are_busy_outside_mpi(lab, hello, mpi):
    script = f"case $SLURM_PROCID in 0) exec {hello} rank=0 until=never;; *) exec {hello} abort=9;; esac"
    assert lab.srun("-N2", "sh", "-c", script, mpi=mpi).returncode == 9


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
@pytest.mark.parametrize("fault, status, words", [
    ("exit=3", 3, "exited with status 3 without calling MPI_Finalize"),
    ("exit=0", 1, "exited with status 0 without calling MPI_Finalize"),
    ("signal=9", 137, "was killed by signal 9"),
])
def test_a_rank_that_dies_is_named_with_how(lab, hello, mpi, fault, status, words):
    job = lab.srun("-N2", "--ntasks-per-node=2", hello, "rank=3", fault, mpi=mpi)
    assert job.returncode == status
    assert f"rank 3 on n2 {words}" in the_message(job)


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_with_no_spank_plugin_a_rank_that_dies_is_still_named(lab, hello, mpi):
    lab.plugstack(None)
    job = lab.srun("-N2", hello, "exit=3", mpi=mpi)
    assert job.returncode != 0
    assert "rank 1 on n2 ended without calling MPI_Finalize" in the_message(job)


@pytest.mark.parametrize("mpi, arguments", LAUNCHES[:3])
@pytest.mark.parametrize("delay", ["0", "1"])
def test_a_task_that_exits_without_mpi_ends_the_job(lab, hello, mpi, arguments, delay):
    lab.plugstack(arguments)
    job = lab.srun("-N2", "sh", "-c", f"[ $SLURM_PROCID = 1 ] && exec sleep {delay}; exec {hello}", mpi=mpi)
    assert job.returncode != 0
    assert "rank 1 on n2" in the_message(job) and "without calling MPI_Init" in the_message(job)


def test_a_late_rank_is_named_and_waited_for(lab, hello):
    script = f"[ $SLURM_PROCID -lt 3 ] || until [ -e late-may-start ]; do sleep 0.05; done; exec {hello}"
    process = lab.start_srun("-N3", "--ntasks-per-node=2", "sh", "-c", script, MOOR_LATE_REPORT="2")
    assert "still waiting for ranks 3-5 on n[2-3] to call MPI_Init" in process.stderr.readline()
    (lab.work / "late-may-start").touch()
    assert places(lab.finish(process)) == ["n1", "n1", "n2", "n2", "n3", "n3"]


@pytest.mark.slow
@pytest.mark.parametrize("mpi, arguments", LAUNCHES)
def test_a_rank_that_is_a_minute_late_is_waited_for(lab, hello, mpi, arguments):
    lab.plugstack(arguments)
    job = lab.srun("-N2", "sh", "-c", f"sleep $((SLURM_PROCID * 61)); exec {hello}", mpi=mpi, timeout=120)
    assert (job.returncode, len(job.stdout.splitlines())) == (0, 2)


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_a_killed_agent_ends_the_job_even_while_its_ranks_are_busy(lab, hello, mpi):
    process = lab.start("srun", "--quiet", f"--mpi={mpi}", "-N2", hello, "until=never")
    await_hello_lines(process, 2)
    lab.kill("moor-agent agent", "n2")
    job = lab.finish(process)
    assert job.returncode != 0
    assert "lost its agent for rank 1 on n2" in the_message(job)


def test_a_killed_hub_ends_the_job(lab, hello):
    process = lab.start("srun", "--quiet", "--mpi=moor", "-N2", hello, "until=never")
    await_hello_lines(process, 2)
    lab.kill("moor-agent hub", "head")
    job = lab.finish(process)
    assert job.returncode != 0 and "has lost the job's hub" in the_message(job)


def test_a_stopped_srun_does_not_stop_the_job(lab, hello):
    script = f"{hello} until=srun-is-stopped && touch finished-$SLURM_PROCID"
    process = lab.start_srun("-N2", "sh", "-c", script)
    await_hello_lines(process, 2)
    lab.kill("^srun", "head", "STOP")
    (lab.work / "srun-is-stopped").touch()
    finished = eventually(lambda: len(list(lab.work.glob("finished-*"))) == 2)
    lab.kill("^srun", "head", "CONT")
    process.send_signal(signal.SIGCONT)  # nsenter stops when its child does
    assert finished and lab.finish(process).returncode == 0


@pytest.mark.slow
def test_a_job_that_is_suspended_as_it_starts_carries_on(lab, hello):
    process = lab.start_srun("-N2", "--moor-provider=tcp;ofi_rxm", hello)
    assert eventually(lambda: lab.processes("moor-agent prober"))
    lab.kill("moor-agent (agent|prober)|^/.*/hello$", None, "STOP")
    time.sleep(8)  # past the deadlines of trials and probes
    lab.kill("moor-agent (agent|prober)|^/.*/hello$", None, "CONT")
    assert places(lab.finish(process)) == ["n1", "n2"]


def test_a_cancelled_job_leaves_nothing(lab, hello):
    process = lab.start_srun("-N2", hello, "until=never")
    await_hello_lines(process, 2)
    assert len(lab.leftovers()) >= 5  # the hub, two agents and two ranks
    lab.cancel_jobs()
    assert lab.finish(process).returncode != 0


def test_the_agents_outlast_signals_that_are_meant_for_the_ranks(lab, hello):
    process = lab.start_srun("-N2", hello, "until=signals-sent")
    await_hello_lines(process, 2)
    for name in ["USR1", "TERM", "HUP"]:
        lab.kill("moor-agent agent", "n2", name)
    (lab.work / "signals-sent").touch()
    job = lab.finish(process)
    assert (job.returncode, job.stderr) == (0, "")
