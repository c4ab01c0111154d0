"""mpiexec across the lab's nodes, over a real sshd and through srun; and Moor under other launchers."""

import re
import shlex
import shutil

import pytest

from lab import await_hello_lines, drop, eventually, hello_lines, places, the_message
from sshd import start_sshd

WAIT = "echo up; while :; do sleep 0.05; done"


@pytest.fixture(scope="module")
def lab_with_sshd(open_lab):
    lab = open_lab(nodes=2)
    try:
        start_sshd(lab)
        yield lab
    finally:
        lab.close()


@pytest.fixture
def lab(lab_with_sshd):
    yield lab_with_sshd
    lab_with_sshd.plugstack()
    lab_with_sshd.check_tidy()
    assert eventually(lambda: not lab_with_sshd.processes("^(ssh|srun|sleep 600)( |$)"))


@pytest.fixture
def mpiexec(installation):
    return installation / "bin/mpiexec"


@pytest.fixture
def on_both(mpiexec):
    return [mpiexec, "-host", "n1,n2"]


@pytest.fixture(scope="module")
def identity(binary):
    return binary("testsuite/cluster/programs/identity.c")


def in_shell(lab, template, command, **options):
    """Runs a shell line in which {} is the command."""
    return lab.run("bash", "-o", "pipefail", "-c", template.format(shlex.join(map(str, command))), **options)


def lines_of(job):
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return sorted(job.stdout.splitlines())


@pytest.mark.parametrize("node, own_address", [("head", None), ("n1", "127.0.1.1")])
def test_pi_runs_over_ssh_even_if_each_nodes_name_is_loopback(lab, on_both, binary, node, own_address):
    nodes = lab.nodes if own_address else []
    for name in nodes:
        lab.admin(name, f"sed 's/.* {name}$/{own_address} {name}/' {lab.folder}/hosts >/etc/hosts")
        assert lab.admin(name, f"getent hosts {name}").split()[0] == own_address
    try:
        job = lab.run(*on_both, "-n", 2, binary("contrib/examples/pi.c"), node=node)
    finally:
        for name in nodes:
            lab.admin(name, f"cat {lab.folder}/hosts >/etc/hosts")
    output = "\n".join(lines_of(job))
    assert "3.14159" in output and " n1" in output and " n2" in output


def test_each_program_of_a_line_has_its_own_variables_and_number(lab, mpiexec, identity):
    (lab.work / "hosts").write_bytes(b"\xef\xbb\xbf# ours\r\nn1:4\r\n\r\nn2 slots=4")
    job = lab.run(mpiexec, "-perhost", 1, "-f", "hosts", "-n", 1, "-env", "PART", "sea", identity, ":",
                  "-perhost", 1, "-f", "hosts", "-n", 2, "-env", "PART", "air", identity)
    assert lines_of(job) == ["0 3 n1 0 8 sea", "1 3 n2 1 8 air", "2 3 n1 1 8 air"]


def test_the_hosts_of_pbs_are_used_and_the_interface_is_chosen(lab, mpiexec, hello):
    (lab.work / "nodes").write_text("n2\nn2\nn1\n")
    job = lab.run(mpiexec, "-iface", "eno2", hello, PBS_NODEFILE="nodes")
    assert [words[2:4] for words in hello_lines(job)] == [["n2", "eno2"], ["n2", "eno2"], ["n1", "eno2"]]


def test_arguments_and_variables_arrive_unchanged(lab, mpiexec):
    odd = "two  words '\" $HOME `id` \\ * ; é\nnext"
    (lab.work / "a $folder").mkdir()
    job = lab.run(mpiexec, "-host", "n2", "-genv", "A", odd, "-x", f"B={odd}", "-wdir", "a $folder",
                  "sh", "-c", 'printf "[%s]" "$A" "$B" "$C" "$PWD" "$@"', "sh", odd, "", "-n", C=odd)
    expected = [odd, odd, odd, f"{lab.work}/a $folder", odd, "", "-n"]
    assert (job.stdout, job.stderr) == ("".join(f"[{word}]" for word in expected), "")


def test_hosts_that_lack_the_working_folder_say_so_once_and_go_on(lab, on_both):
    job = in_shell(lab, "mkdir /dev/shm/own; cd /dev/shm/own; {}", [*on_both, "pwd"])
    assert (job.returncode, job.stdout) == (0, f"{lab.work}\n" * 2)
    assert "cannot enter /dev/shm/own" in the_message(job)


def test_input_reaches_rank_0_and_much_output_comes_back_in_whole_lines(lab, on_both):
    script = "cksum; yes $(printf %3000s | tr ' ' $MOOR_RANK) | head -n 1000; echo done >&2"
    job = in_shell(lab, "seq 300000 | {} | (sleep 0.3; cat)", [*on_both, "-l", "-n", 3, "sh", "-c", script])
    sums = [lab.run("sh", "-c", f"{source} | cksum").stdout.strip() for source in ["seq 300000", ":", ":"]]
    assert sorted(job.stdout.splitlines()) == sorted(
        f"[{rank}] {line}" for rank in range(3) for line in [sums[rank], *[str(rank) * 3000] * 1000])
    assert sorted(job.stderr.splitlines()) == ["[0] done", "[1] done", "[2] done"]


def test_the_first_failure_gives_the_status(lab, on_both):
    script = "[ $MOOR_RANK = 1 ] && echo $$ >first && exit 3; until [ -s first ]; do sleep 0.05; done; "
    script += "while kill -0 $(cat first) 2>&-; do sleep 0.05; done; sleep 0.3; exit 9"
    job = lab.run(*on_both, "sh", "-c", script)
    assert (job.returncode, job.stderr) == (3, "")


def test_signals_reach_every_host_and_the_secret_is_on_no_command_line(lab, on_both):
    script = "trap 'echo caught; kill -9 $!; exit 0' USR1; sleep 600 & echo up; wait"
    process = lab.start("sh", "-c", '"$@"; exit', "sh", *on_both, "sh", "-c", script)  # or nsenter stops
    await_hello_lines(process, 2)
    assert not lab.processes("[0-9a-f]{16}")
    for signal, stopped in [("TSTP", 3), ("CONT", 0)]:
        lab.kill("^[^ ]*mpiexec -host", "head", signal)
        assert eventually(lambda: len(re.findall("^T.* trap ", lab.admin("head", "ps -ww -eo stat,args"),
                                                 re.MULTILINE)) == stopped)
    lab.kill("^[^ ]*mpiexec -host", "head", "USR1")
    assert lines_of(lab.finish(process)) == ["caught", "caught"]


def test_ctrl_c_ends_everything(lab, on_both):
    driver = """if True:
        import os, pty, signal, sys
        child, terminal = pty.fork()
        if child == 0:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execv(sys.argv[1], sys.argv[1:])
        seen = b""
        while seen.count(b"terminal") < 2:
            seen += os.read(terminal, 1000)
        os.write(terminal, b"\\3")
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(status, os.read(terminal, 1000).strip(b"\\r\\n").decode())"""
    script = "[ -t 1 ] && sleep 600 | (echo terminal; cat); exit 3"
    job = lab.run("/usr/bin/python3", "-Sc", driver, *on_both, "sh", "-c", script)
    assert lines_of(job) == ["130 ^C"]


@pytest.mark.parametrize("victim, node, words", [
    ("^[^ ]*mpiexec -host", "head", None),
    ("^[^ ]*mpiexec --proxy", "n2", "has lost n2"),
    ("^[^ ]*moor-agent agent", "n2", "agent"),
])
def test_nothing_is_left_whichever_process_is_killed(lab, on_both, victim, node, words):
    process = lab.start(*on_both, "sh", "-c", f"setsid sleep 600 & {WAIT}")
    await_hello_lines(process, 2)
    lab.kill(victim, node)
    job = lab.finish(process)
    assert job.returncode != 0
    assert not words or (words in the_message(job) and "n2" in the_message(job))


def test_a_host_that_refuses_is_named_and_no_rank_starts(lab, mpiexec):
    job = lab.run(mpiexec, "-host", "localhost,n2", "-launcher-exec", "false", "echo", "started")
    assert (job.returncode, job.stdout) == (1, "") and "false exited with status 1" in the_message(job)
    job = lab.run(mpiexec, "-host", "n2,head", "echo", "started", node="n1")
    assert (job.returncode, job.stdout) == (1, "")
    assert all(words in the_message(job) for words in ["on head:", "Connection refused", "try: `ssh head "])


def test_a_host_that_wants_a_password_is_named_at_once(lab, on_both):
    lab.run("mv", ".ssh/authorized_keys", ".ssh/aside")
    try:
        job = lab.run(*on_both, "true")
    finally:
        lab.run("mv", ".ssh/aside", ".ssh/authorized_keys")
    assert job.returncode == 1 and re.search("Permission denied.*no password", the_message(job), re.DOTALL)


def test_an_ssh_that_hangs_is_given_up(lab, mpiexec):
    drop(lab, "n2", "tcp dport 2222")
    try:
        job = lab.run(mpiexec, "-host", "n2", "true", MOOR_LAUNCH_TIMEOUT="1")
    finally:
        lab.admin("n2", "nft flush ruleset")
    assert job.returncode == 1 and "on n2: no answer for 1 s" in the_message(job)


def test_a_firewall_on_mpiexecs_host_is_named_and_a_range_of_ports_passes_it(lab, on_both):
    drop(lab, "head", "tcp flags == syn tcp dport != { 6817, 15000-15009 }", verdict="reject")
    try:
        refused = lab.run(*on_both, "true")
        passed = lab.run(*on_both, "hostname", MOOR_PORTS="15000-15009")
    finally:
        lab.admin("head", "nft flush ruleset")
    assert refused.returncode == 1
    assert all(word in the_message(refused) for word in ["firewall", "MOOR_PORTS"])
    assert lines_of(passed) == ["n1", "n2"]


@pytest.mark.slow
def test_a_host_that_falls_silent_does_not_hold_up_mpiexec(new_lab, on_both):
    lab = new_lab()
    start_sshd(lab)
    process = lab.start(*on_both, "sh", "-c", WAIT)
    await_hello_lines(process, 2)
    drop(lab, "n2", "ip saddr 10.1.0.254")
    lab.kill("^[^ ]*mpiexec -host", "head", "INT")
    lab.kill("^[^ ]*mpiexec -host", "head", "INT")
    job = lab.finish(process)
    assert job.returncode == 130 and "n2 has not confirmed" in the_message(job)
    lab.admin("n2", "nft flush ruleset")
    assert eventually(lambda: not lab.leftovers(), 60)


def in_allocation(lab, *command, **options):
    return lab.run("salloc", "--quiet", "-N2", "--ntasks-per-node=2", "-c2", *command, **options)


def test_in_an_allocation_srun_starts_a_rank_in_each_slot_with_the_sites_defaults(lab, mpiexec, hello):
    lab.plugstack("iface=eno2")
    job = in_allocation(lab, mpiexec, hello, "run=[ $SLURM_STEP_NUM_NODES$SLURM_CPUS_PER_TASK = 22 ]")
    assert [words[2:4] for words in hello_lines(job)] == [["n1", "eno2"]] * 2 + [["n2", "eno2"]] * 2


def test_a_batch_script_needs_no_plugin(lab, mpiexec, identity):
    lab.plugstack(None)
    job = lab.sbatch(f"{mpiexec} -host n2,n1 -n 1 {identity} : -n 1 {identity}\n"
                     f"echo text | {mpiexec} -host n2 cat", "-N2", "--ntasks-per-node=3")
    assert lines_of(job) == ["0 2 n2 0 6 -", "1 2 n1 1 6 -", "text"]


def test_the_step_ends_when_mpiexec_is_killed(lab, mpiexec):
    script = f"{mpiexec} -ppn 1 sh -c 'setsid sleep 600 & {WAIT}'; until [ -e go ]; do sleep 0.05; done"
    process = lab.start("salloc", "--quiet", "-N2", "sh", "-c", script)
    await_hello_lines(process, 2)
    lab.kill("^[^ ]*mpiexec -ppn", "head")
    try:
        assert eventually(lambda: not lab.leftovers() and not lab.processes("^(sleep 600|srun)"))
    finally:
        (lab.work / "go").touch()
        lab.finish(process)


def peer(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; try: contrib/install-packages test")


# With --oversubscribe, Open MPI 5 puts all ranks on the first host.
OPEN_MPI_ON_HOSTS = ["mpiexec.openmpi", "--bind-to", "none", "--mca", "oob_tcp_if_include", "eno2"]
OPEN_MPI = [*OPEN_MPI_ON_HOSTS, "--oversubscribe"]


@pytest.mark.parametrize("launcher, nodes", [
    (["mpiexec.hydra"], ["head"] * 3),
    (["mpiexec.hydra", "-hosts", "n1,n2"], ["n1", "n2", "n1"]),
    (["salloc", "--quiet", "-N2", "mpiexec.hydra", "-ppn", "2"], ["n1", "n1", "n2"]),
    (OPEN_MPI, ["head"] * 3),
    ([*OPEN_MPI_ON_HOSTS, "-x", "LD_LIBRARY_PATH", "--hostfile", "two"], ["n1", "n1", "n2"]),
], ids=["hydra", "hydra-ssh", "hydra-srun", "open-mpi", "open-mpi-ssh"])
def test_the_mpiexec_of_another_mpi_starts_one_job(lab, identity, installation, launcher, nodes):
    peer(next(word for word in launcher if word.startswith("mpiexec")))
    (lab.work / "two").write_text("n1 slots=2\nn2 slots=2\n")
    program = ["env", f"LD_LIBRARY_PATH={installation}/lib", identity]
    commands, applications = ["-n", 2, *program, ":", "-n", 1, *program], "001"
    # That of Debian 13's Open MPI 5.0.7 crashes if it is given two commands, whatever they are.
    if launcher[0] == OPEN_MPI[0] and lab.run(*OPEN_MPI, "-n", 1, "true", ":", "-n", 1, "true").returncode:
        commands, applications = ["-n", 3, *program], "000"
    job = lab.run(*launcher, *commands)
    job.stderr = re.sub(r".*plm:ssh: Warning: setpgid.*\n", "", job.stderr)  # a race within that mpiexec
    assert [words[:4] for words in hello_lines(job)] == [
        [str(rank), "3", node, applications[rank]] for rank, node in enumerate(nodes)]


@pytest.mark.parametrize("plugin, layout, nodes", [
    ("", ["-N2", "-n3"], "112"),
    (None, ["-N1", "-n2"], "11"),
    (None, ["-N2", "--ntasks-per-node=2", "-m", "cyclic"], "1212"),
])
def test_srun_with_pmi2_starts_one_job(lab, hello, plugin, layout, nodes):
    lab.plugstack(plugin)
    assert places(lab.srun(*layout, hello, mpi="pmi2")) == [f"n{digit}" for digit in nodes]


def test_under_pmi2_an_abort_keeps_its_status(lab, hello):
    lab.plugstack(None)
    job = lab.srun("-N1", "-n3", hello, "abort=7", mpi="pmi2")
    assert job.returncode == 7 and "MPI_Abort" in the_message(job)


def test_under_hydra_an_abort_keeps_its_status(lab, hello):
    job = lab.run(peer("mpiexec.hydra"), "-n", 4, hello, "abort=7")
    assert job.returncode == 7 and "MPI_Abort" in the_message(job)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [
    ["mpiexec.hydra"], OPEN_MPI, ["srun", "--quiet", "--mpi=pmi2", "-N2"],
    ["srun", "--quiet", "--mpi=pmix", "-N2"],
], ids=["hydra", "open-mpi", "pmi2", "pmix"])
@pytest.mark.parametrize("fault, status, words", [
    ("abort=7", 7, "called MPI_Abort"), ("send=99", 6, "MPI_Send"),  # 6 is MPI_ERR_RANK
    ("signal=9", None, "ended without calling MPI_Finalize"),  # the status is the launcher's to choose
], ids=["abort", "error", "death"])
def test_under_other_launchers_a_job_ends_alike_every_time(lab, hello, launcher, fault, status, words):
    peer(launcher[0])
    lab.plugstack(None)
    for turn in range(25):
        job = lab.run(*launcher, "-n", 4, hello, f"rank={turn % 4}", fault)
        assert job.returncode != 0 and status in (job.returncode, None), job.stderr
        if status or launcher[0] == "srun":  # the others kill all ranks at a death, and name it themselves
            assert f"rank {turn % 4} on " in the_message(job) and words in the_message(job)


def test_under_hydra_a_ranks_program_is_a_job_of_its_own(lab, hello):
    hydra = [peer("mpiexec.hydra"), "-n", 2]
    job = lab.run(*hydra, hello, f"run={hello}; bash -c 'exec {hello} {{PMI_FD}}>&-'")
    assert sorted(words[:2] for words in hello_lines(job)) == [["0", "1"], ["0", "1"], ["0", "2"], ["1", "2"]]


@pytest.mark.parametrize("script, words", [("{0}; {0}", "PMI-1 serves only one"),
                                           ("exec {0} {{PMI_FD}}>&-", "a wrapper has closed it")])
def test_what_pmi_1_cannot_do_is_said(lab, hello, script, words):
    """Hydra itself can die of SIGPIPE when its ranks end so soon, and then loses their output."""
    errors = lab.work / f"pmi-1-errors-{len(words)}"
    job = lab.run(peer("mpiexec.hydra"), "-n", 2, "bash", "-c", f"exec 2>>{errors}; {script.format(hello)}")
    assert job.returncode != 0 and words in errors.read_text()
