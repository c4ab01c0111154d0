"""mpiexec on one machine, and programs that are started with no launcher at all."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

LOOPBACK = {"MOOR_SHM": "off", "MOOR_IFACE": "lo"}
CLEAN = {name: value for name, value in os.environ.items()
         if not name.startswith(("MOOR_", "FI_", "SLURM", "PMI", "PBS_", "HYDRA_", "I_MPI_", "MPIEXEC_"))}


@pytest.fixture(scope="module")
def hello(program):
    return program("testsuite/cluster/programs/hello.c")


@pytest.fixture
def start(prefix):
    """Starts mpiexec in a session of its own, in which nothing may be left when the test ends."""
    processes = []

    def start_one(*words, launcher=prefix / "bin/mpiexec", cwd=None, **variables):
        processes.append(subprocess.Popen(
            [launcher, *map(str, words)], env={**CLEAN, **variables}, cwd=cwd, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True))
        return processes[-1]

    yield start_one
    for process in processes:
        deadline = time.monotonic() + 10
        while (left := members(process.pid)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for member in left:
            os.kill(member, signal.SIGKILL)
        assert not left


@pytest.fixture
def run(start):
    return lambda *words, stdin="", **options: finish(start(*words, **options), stdin)


def finish(process, stdin=""):
    output, errors = process.communicate(stdin, timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def members(session):
    """The live processes of a session, with their parents."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent, _, their_session = path.read_text().rsplit(")", 1)[1].split()[:4]
        except OSError:
            continue
        if int(their_session) == session and state != "Z":
            found[int(path.parent.name)] = int(parent)
    return found


def ranks_of(job):
    assert (job.returncode, job.stderr) == (0, "")
    return sorted(tuple(map(int, line.split()[:2])) for line in job.stdout.splitlines())


def await_lines(process, count):
    assert all(process.stdout.readline() for _ in range(count))


@pytest.mark.parametrize("option", ["-n", "-np", "--np"])
def test_the_ranks_form_one_job(run, hello, option):
    assert ranks_of(run(option, 3, hello)) == [(0, 3), (1, 3), (2, 3)]


def test_mpirun_is_the_same_command(run, prefix, hello):
    assert ranks_of(run("-n", 2, hello, launcher=prefix / "bin/mpirun")) == [(0, 2), (1, 2)]


@pytest.mark.parametrize("settings", [{}, LOOPBACK])
def test_a_bare_program_is_a_job_of_one(run, hello, settings):
    assert ranks_of(run(launcher=hello, **settings)) == [(0, 1)]
    assert run("rank=0", "abort=6", launcher=hello, **settings).returncode == 6


@pytest.mark.parametrize("provider", ["net,tcp", "tcp;ofi_rxm", "udp;ofi_rxd"])
def test_the_provider_that_is_asked_for_carries_the_job(run, hello, provider):
    job = run("-n", 2, hello, MOOR_PROVIDER=provider, MOOR_EXPLAIN="1", **LOOPBACK)
    assert job.returncode == 0
    assert any(f"provider {name} on lo, proved" in job.stderr for name in provider.split(","))


def test_a_rank_keeps_libfabrics_settings_for_what_it_starts(run, hello):
    job = run("-n", 2, hello, "run=echo chose $FI_PROVIDER", FI_PROVIDER="udp", **LOOPBACK)
    assert job.returncode == 0 and "chose udp" in job.stdout


def test_jobs_side_by_side_share_a_range_of_ports(start, hello):
    jobs = [start("-n", 2, hello, MOOR_PORTS="19000-19019", **LOOPBACK) for _ in range(4)]
    assert [ranks_of(finish(job)) for job in jobs] == [[(0, 2), (1, 2)]] * 4


@pytest.mark.parametrize("fault, status, words", [
    ("abort=7", 7, "MPI_Abort"),
    ("abort=0", 0, "MPI_Abort"),
    ("exit=3", 3, "exited with status 3 without calling MPI_Finalize"),
    ("exit=0", 1, "exited with status 0 without calling MPI_Finalize"),
    ("signal=9", 137, "was killed by signal 9"),
])
def test_a_rank_that_fails_ends_the_job_with_its_status(run, hello, fault, status, words):
    job = run("-n", 3, hello, fault)
    assert job.returncode == status
    assert job.stderr.count("moor:") == 1 and "rank 1 " in job.stderr and words in job.stderr


def test_many_ranks_that_abort_make_one_message(run, hello):
    job = run("-n", 4, "sh", "-c", f"exec {hello} rank=$MOOR_RANK abort=5")
    assert (job.returncode, job.stderr.count("moor:")) == (5, 1)


def test_a_failure_after_finalizing_gives_its_status_and_lets_the_others_finish(run, hello):
    job = run("-n", 2, "sh", "-c", f"{hello} after=4 && sleep 0.3 && echo finished")
    assert (job.returncode, job.stderr) == (4, "")
    assert job.stdout.endswith("finished\n")


def test_a_rank_that_never_calls_mpi_init_ends_the_job(run, hello):
    job = run("-n", 2, "sh", "-c", f"[ $MOOR_RANK = 1 ] && exit 4; exec {hello}")
    assert job.returncode == 4 and "rank 1 " in job.stderr and "without calling MPI_Init" in job.stderr


def test_a_rank_that_runs_fewer_programs_than_the_others_ends_the_job(run, hello):
    job = run("-n", 2, "sh", "-c", f"{hello}; [ $MOOR_RANK = 1 ] || {hello}")
    assert job.returncode == 1 and "MPI program number 2" in job.stderr


def test_a_crash_is_seen_through_a_wrapper_that_carries_on(run, hello):
    job = run("-n", 2, "sh", "-c", f"{hello} exit=3; sleep 600")
    assert job.returncode == 1 and "rank 1 " in job.stderr


def test_tasks_may_run_many_programs_in_turn(run, hello):
    job = run("-n", 3, "sh", "-ec", f"for turn in $(seq 20); do {hello}; done")
    assert ranks_of(job) == sorted([(0, 3), (1, 3), (2, 3)] * 20)


def test_a_program_that_a_rank_runs_is_a_job_of_its_own(run, prefix, hello):
    assert ranks_of(run("-n", 2, hello, f"run={hello}")) == [(0, 1), (0, 2), (1, 2)]
    nested = run("-n", 2, hello, f"run={prefix}/bin/mpiexec -n 3 {hello}")
    assert ranks_of(nested) == [(0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]


def test_standard_input_goes_to_rank_0_alone(run):
    job = run("-n", 3, "sh", "-c", "echo $MOOR_RANK/$MOOR_RANK_COUNT:$(cat)", stdin="text")
    assert sorted(job.stdout.split()) == ["0/3:text", "1/3:", "2/3:"]


def test_arguments_arrive_unchanged(run):
    words = ["-n", "two words", "", "$HOME", "'\"", "--help"]
    assert run("printf", "[%s]", *words).stdout == "".join(f"[{word}]" for word in words)


def test_a_program_in_the_working_folder_needs_no_path(run, hello):
    assert ranks_of(run(hello.name, cwd=hello.parent)) == [(0, 1)]


def test_closed_standard_streams_do_no_harm(run, prefix, hello):
    assert run("-c", f"exec {prefix}/bin/mpiexec -n 2 {hello} <&- >&- 2>&-", launcher="sh").returncode == 0


@pytest.mark.parametrize("program, status", [("/no/such/program", 127), ("/etc/passwd", 126)])
def test_a_program_that_cannot_run_is_reported_once(run, program, status):
    job = run("-n", 4, program)
    assert (job.returncode, job.stderr.count(f"cannot run {program}")) == (status, 1)


def test_a_signal_reaches_every_rank(start):
    script = "trap 'echo caught; exit 0' USR1; echo up; while :; do sleep 0.05; done"
    process = start("-n", 2, "sh", "-c", script)
    await_lines(process, 2)
    process.send_signal(signal.SIGUSR1)
    job = finish(process)
    assert (job.returncode, job.stdout) == (0, "caught\ncaught\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_mpiexec(start, hello, number):
    process = start("-n", 2, hello, "run=sleep 600 &", "until=never")
    await_lines(process, 2)
    process.send_signal(number)
    assert finish(process).returncode in (128 + number, -signal.SIGKILL)


def test_nothing_outlives_the_agent(start, hello):
    process = start("-n", 2, "sh", "-c", f"{hello} until=never; true")
    await_lines(process, 2)
    [agent] = [member for member, parent in members(process.pid).items() if parent == process.pid]
    os.kill(agent, signal.SIGKILL)
    job = finish(process)
    assert job.returncode == 1 and "agent" in job.stderr


def test_a_second_ctrl_c_ends_ranks_that_outlast_the_first(prefix):
    script = "trap 'echo caught' INT; echo up; while :; do sleep 0.05; done"
    child, terminal = pty.fork()
    if child == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execve(prefix / "bin/mpiexec", ["mpiexec", "-n", "2", "sh", "-c", script], CLEAN)
    seen = b""
    for word in (b"up", b"caught"):
        while seen.count(word) < 2:
            assert select.select([terminal], [], [], 30)[0], seen
            seen += os.read(terminal, 1000)
        os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 130
    os.close(terminal)


@pytest.mark.slow
def test_one_interrupt_is_enough_even_for_ranks_that_ignore_it(start):
    process = start("-n", 2, "sh", "-c", "trap '' INT; echo up; sleep 600")
    await_lines(process, 2)
    process.send_signal(signal.SIGINT)
    job = finish(process)
    assert job.returncode == 130 and "5 s after Ctrl-C" in job.stderr


def test_the_programs_of_a_config_file_are_one_job(run, program, tmp_path):
    identity = program("testsuite/cluster/programs/identity.c")
    text = f"""\ufeff# two parts
        -genv PART all -usize 9

        -n 1 -env PART 'a$b' \\
            {identity}
        -n 2 {identity} # the rest"""
    (tmp_path / "job").write_text(text, encoding="utf-8", newline="\r\n")
    job = run("--allow-run-as-root", "--oversubscribe", "-configfile", tmp_path / "job")
    assert sorted(line.split()[:1] + line.split()[3:] for line in job.stdout.splitlines()) == [
        ["0", "0", "9", "a$b"], ["1", "1", "9", "all"], ["2", "1", "9", "all"]]

    (tmp_path / "job").write_text("-n 1 true\n\n-n x true\n")
    assert f"{tmp_path}/job:3: the number of ranks" in run("-configfile", tmp_path / "job").stderr


@pytest.mark.parametrize("options, seen", [
    (["-genvall"], "a,b,"), (["-genvlist", "A,C"], "a,,"), (["-genvnone", "-x", "B", "-x", "C=c"], ",b,c")])
def test_the_variables_that_are_asked_for_are_passed_on(run, options, seen):
    assert run(*options, "sh", "-c", "echo $A,$B,$C", A="a", B="b", C="").stdout == seen + "\n"


def test_a_program_is_found_from_either_folder_or_by_its_own_path(run, tmp_path):
    for path in [tmp_path / "outer", tmp_path / "in/inner"]:
        path.parent.mkdir(exist_ok=True)
        path.symlink_to("/bin/pwd")
    for words in (["./outer"], ["inner"], ["-env", "PATH", "..", "outer"]):
        assert run("-wdir", "in", *words, cwd=tmp_path).stdout == f"{tmp_path}/in\n"
    job = run("-wdir", "/no/such", "true")
    assert job.returncode == 126 and "cannot enter the working folder /no/such" in job.stderr


def test_lines_stay_whole_however_they_are_written(run):
    job = run("-l", "-n", 3, "sh", "-c", "printf a$MOOR_RANK; sleep 0.2; printf 'b\\nc'; printf d >&2")
    assert sorted(job.stdout.splitlines()) == [
        f"[{rank}] {text}" for rank in range(3) for text in (f"a{rank}b", "c")]
    assert sorted(job.stderr.splitlines()) == ["[0] d", "[1] d", "[2] d"]


def test_a_prompt_is_shown_before_its_line_ends(start):
    script = "[ $MOOR_RANK = 1 ] || { printf 'name? '; read name; echo hi $name; }"
    process = start("-n", 2, "sh", "-c", script)
    assert process.stdout.read(6) == "name? "
    assert finish(process, "you\n").stdout == "hi you\n"


def test_a_reader_that_goes_away_ends_the_job_and_a_full_disk_is_reported(run, prefix):
    mpiexec = prefix / "bin/mpiexec"
    job = run("-c", f"{mpiexec} -n 2 yes | head -n 1; echo ${{PIPESTATUS[0]}}", launcher="bash")
    assert (job.stdout, job.stderr) == ("y\n141\n", "")
    job = run("-c", f"{mpiexec} -n 2 echo text >/dev/full", launcher="bash")
    assert job.returncode == 1 and job.stderr.count("cannot write the job's output") == 1


def test_a_filter_that_the_shell_leaves_to_mpiexec_as_a_child_is_spared(run, prefix):
    job = run("-c", f"exec {prefix}/bin/mpiexec echo text > >(cat; sleep 0.2; echo end)", launcher="bash")
    assert job.stdout == "text\nend\n"


def test_the_timeout_ends_a_job_even_if_nobody_reads_its_output(start):
    process = start("-n", 2, "yes", MPIEXEC_TIMEOUT="1")
    assert process.wait(60) == 124 and "limit of 1 s" in process.stderr.read()


def test_nor_does_its_message_wait_for_room_in_the_same_pipe(start, prefix):
    process = start("-c", f"exec {prefix}/bin/mpiexec -n 2 yes 2>&1", launcher="bash", MPIEXEC_TIMEOUT="1")
    assert process.wait(60) == 124


def test_a_choice_of_variables_for_one_of_several_programs_is_refused(run):
    job = run("-envnone", "true", ":", "true")
    assert job.returncode == 2 and "-genvnone" in job.stderr
    assert run("-envnone", "true").returncode == 0


def test_verbose_shows_where_the_ranks_go(run):
    assert "  0-2\n" in run("-verbose", "-n", 3, "true").stderr


def cpus_by_rank(run, *options):
    job = run(*options, sys.executable, "-Sc", "import os; os.write(1, b'%r\\n' % os.sched_getaffinity(0))")
    return [set(map(int, line.strip("{}").split(","))) for line in job.stdout.splitlines()]


def own_cores():
    folders = [Path(f"/sys/devices/system/cpu/cpu{cpu}/topology") for cpu in os.sched_getaffinity(0)]
    return len({(folder / "thread_siblings_list").read_text() for folder in folders})


@pytest.mark.skipif(own_cores() < 2, reason="binding needs two cores")
def test_ranks_share_out_the_cores_if_there_are_enough(run):
    allowed = os.sched_getaffinity(0)
    first, second = cpus_by_rank(run, "-n", 2)
    assert first | second == allowed and not first & second
    assert cpus_by_rank(run, "-n", 2, "-bind-to", "none") == [allowed] * 2
    assert cpus_by_rank(run, "-n", own_cores() + 1) == [allowed] * (own_cores() + 1)
    assert cpus_by_rank(run, "-n", 1, "--bind-to", "core")[0] < allowed


@pytest.mark.parametrize("words, complaint", [
    ([], "needs a program"),
    (["-n"], "-n needs a value"),
    (["-n", "0", "true"], "not '0'"),
    (["-n", "two", "true"], "not 'two'"),
    (["-n", "99999999999", "true"], "from 1 to"),
    (["-bind-to", "moon", "true"], "takes none, hwthread, core"),
    (["-bindto", "core", "true"], "try: -bind-to"),
    (["--hostfil=x", "true"], "try: -hostfile"),
    (["-l=1", "true"], "-l takes no value"),
    (["-n", "20000", "true"], "limit for a host"),
    (["-genv", "A"], "needs a name and a value"),
    (["true", ":", "-n", "2"], "needs a program"),
    (["-n", "2", ":", "true"], "needs a program after -n"),
    (["-configfile", "/dev/null"], "/dev/null names no program"),
    (["-map-by", "moon", "true"], "-map-by takes"),
    (["-f", "/no/such/file", "true"], "cannot read /no/such/file"),
    (["-f", "/dev/zero", "true"], "limit of 64 MiB"),
])
def test_a_bad_command_line_is_explained(run, words, complaint):
    job = run(*words)
    assert job.returncode == 2 and complaint in job.stderr


def test_help_and_version(run):
    assert run("--help").stdout.startswith("Usage: mpiexec")
    assert run("--version").stdout.startswith("mpiexec (Moor MPI) ")


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_bad_setting_stops_the_job_and_a_misspelt_one_is_pointed_out_once(run, hello, ranks):
    def with_settings(**settings):
        return run("-n", ranks, hello, **settings) if ranks else run(launcher=hello, **settings)

    job = with_settings(MOOR_SHM="maybe")
    assert (job.returncode, job.stdout, job.stderr.count("MOOR_SHM=maybe")) == (1, "", 1)
    job = with_settings(MOOR_IFCAE="lo")
    assert (job.returncode, job.stderr.count("MOOR_IFACE")) == (0, 1)


@pytest.mark.parametrize("ticket", ["3:01ff", "rubbish", "protocol=5+rank=2+size=2+agent=x", "=+%+rank=%"])
def test_a_ticket_that_cannot_be_read_is_refused_in_words(run, hello, ticket):
    job = run(launcher=hello, MOOR_RANK_TICKET=ticket, MOOR_RANK_COUNT="2")
    assert job.returncode != 0 and "cannot read MOOR_RANK_TICKET" in job.stderr


def test_copies_under_a_launcher_that_moor_cannot_speak_to_do_not_run_alone(run, hello):
    job = run(launcher=hello, PMI_SIZE="4", PMI_RANK="0")
    assert job.returncode != 0 and "one of 4 tasks" in job.stderr
