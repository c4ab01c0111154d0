"""A library runs its job under the launcher of another release. A wrapper stages that by editing the ticket,
and the lane `containers` has a real one."""

import pytest

from lab import drop, places, the_message
from system_log import SystemLog

OTHER_RELEASE = 'MOOR_RANK_TICKET=new=%2b+protocol=999+${MOOR_RANK_TICKET#protocol=*+}'


def under_another_release(script='exec "$@"'):
    return ["sh", "-c", f"{OTHER_RELEASE}; {script}", "sh"]


@pytest.mark.parametrize("mpi", ["pmix", "moor", "none"])
def test_the_job_runs_under_the_sites_policy(lab, hello, mpi):
    lab.plugstack("deny=ib0,sockets ports=15000-15031")
    job = lab.srun("-N2", "-n3", "--moor-explain", *under_another_release(), hello, mpi=mpi)
    assert job.returncode == 0 and "3 ranks on 2 nodes" in the_message(job)
    assert " on eno2, proved" in the_message(job)
    job = lab.srun("-N2", "--moor-iface=ib0", *under_another_release(), hello, mpi=mpi)
    assert job.returncode != 0 and "deny=ib0,sockets in plugstack.conf" in the_message(job)


def test_it_runs_under_mpiexec_too(lab, hello, installation):
    job = lab.run("salloc", "--quiet", "-N2", installation / "bin/mpiexec", *under_another_release(), hello)
    assert places(job) == ["n1", "n2"]


def test_programs_of_both_releases_run_in_turn(lab, hello):
    script = f'{hello}; ({OTHER_RELEASE}; {hello}; {hello}); {hello}'
    job = lab.srun("-N2", "sh", "-ec", script, mpi="moor")
    assert (job.returncode, job.stderr) == (0, "")
    assert sorted(line[:3] for line in job.stdout.splitlines()) == ["0 2"] * 4 + ["1 2"] * 4


def test_an_abort_gives_srun_its_code(lab, hello):
    job = lab.srun("-N2", *under_another_release(), hello, "abort=7", mpi="moor")
    assert job.returncode == 7 and "called MPI_Abort with code 7" in the_message(job)


def test_a_rank_that_crashes_ends_the_job_with_one_message(lab, hello):
    job = lab.srun("-N2", *under_another_release(), hello, "signal=9", mpi="moor")
    assert job.returncode != 0 and "rank 1 on n2" in the_message(job)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_task_that_never_calls_mpi_ends_the_job(lab, hello, rank):
    job = lab.srun("-N2", *under_another_release(f'[ $SLURM_PROCID != {rank} ] || exit 3; exec "$@"'), hello,
                   mpi="moor")
    assert job.returncode == 3 and "exited with status 3 without calling MPI_Init" in the_message(job)


def test_a_late_rank_0_is_named(lab, hello):
    wait = '[ $SLURM_PROCID != 0 ] || until [ -e rank-0-may-go ]; do sleep 0.02; done; exec "$@"'
    process = lab.start_srun("-N2", *under_another_release(wait), hello, MOOR_LATE_REPORT="1")
    assert "still waiting for rank 0 on" in process.stderr.readline()
    (lab.work / "rank-0-may-go").touch()
    assert len(places(lab.finish(process))) == 2


@pytest.mark.parametrize("nodes, rank", [(2, 0), (1, 1)])
def test_ranks_of_two_releases_are_refused_in_words(lab, hello, nodes, rank):
    job = lab.srun(f"-N{nodes}", "-n2", "sh", "-c",
                   f"[ $SLURM_PROCID != {rank} ] || {OTHER_RELEASE}; exec {hello}", mpi="moor")
    assert job.returncode != 0 and "different releases of Moor" in the_message(job)


def test_with_no_way_to_the_launchers_hub_they_meet_by_pmix_or_say_why_not(new_lab, hello):
    lab = new_lab()
    drop(lab, "head", "tcp dport 15000-15031", verdict="reject with tcp reset")
    command = ["-N2", *under_another_release(), hello]
    assert places(lab.srun(*command, mpi="pmix", MOOR_PORTS="15000-15031")) == ["n1", "n2"]
    job = lab.srun(*command, mpi="moor", MOOR_PORTS="15000-15031")
    assert job.returncode != 0 and "cannot reach the job's hub" in job.stderr


def test_the_launchers_hub_writes_the_jobs_records(new_lab, hello, installation):
    lab = new_lab()
    log = SystemLog(lab)
    lab.admin("n2", "ip link set ib0 down")
    job = lab.srun("-N2", *under_another_release('MOOR_SYSLOG=off exec "$@"'), hello, mpi="moor",
                   MOOR_SYSLOG=log.path)
    assert job.returncode == 0 and "falling back" in the_message(job)
    [entry] = log.entries()
    assert "record={" in entry and "ib0" in entry


def test_a_launcher_of_the_first_release_gets_pmix_and_one_warning(lab, hello):
    job = lab.srun("-N2", "env", "MOOR_RANK_TICKET=1:00", hello, mpi="pmix")
    assert job.returncode == 0 and "runs without that policy" in the_message(job)
