"""A real Slurm cluster for one test or for many: contrib/lab, with Moor's plugins loaded."""

import functools
import os
import pwd
import re
import subprocess
import time
from pathlib import Path

import pytest

# Jobs never run as root.
USER = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name

CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items()
                     if not name.startswith(("MOOR_", "FI_", "SLURM_", "PMI", "LAB_", "TMPDIR"))}

PROLOG_LINE = "Prolog=/run/lab/prolog"


def eventually(condition, seconds=20):
    """Waits for the condition, and gives its last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


class Lab:
    """Keyword arguments in capitals go into a command's environment."""

    def __init__(self, script, installation, folder, nodes=2, cpus=4, conf="", plugins=True, gpus=0):
        self.script = script
        self.installation = installation
        self.nodes = [f"n{number}" for number in range(1, nodes + 1)]
        self.folder = folder / "lab"
        self.work = folder / "work"  # the jobs' working folder, which every node sees
        self.work.mkdir()
        self.work.chmod(0o1777)
        self.environment = {**CLEAN_ENVIRONMENT, "LAB_DIR": str(self.folder), "HOME": str(self.work)}

        # The lab ends with this process, however that ends.
        tether, self.tether = os.pipe()
        settings = {"LAB_CPUS": str(cpus), "LAB_GPUS": str(gpus), "LAB_CONF": conf, "LAB_TETHER": str(tether),
                    "LAB_QUICK": "1"}
        if plugins:
            settings["LAB_PLUGINDIR"] = str(installation / "lib/slurm")
        subprocess.run([script, "up", str(nodes)], env={**self.environment, **settings}, cwd=self.work,
                       pass_fds=[tether], check=True)
        os.close(tether)

    @functools.cached_property
    def has_pmix(self):
        listing = self.run("srun", "--mpi=list")
        assert listing.returncode == 0, listing.stderr
        return "pmix" in (listing.stdout + listing.stderr).split()

    @property
    def mpi(self):
        """The --mpi type for tests that name none. Those with no SPANK plugin are about PMIx."""
        has_spank_plugin = "spank_moor.so" in (self.folder / "plugstack.conf").read_text()
        return "moor" if has_spank_plugin and not self.has_pmix else "pmix"

    def skip_if_slurm_cannot_run(self, *command):
        if any("--mpi=pmix" in str(word) for word in command) and not self.has_pmix:
            pytest.skip("this Slurm was built without its PMIx plugin")

    def close(self):
        subprocess.run([self.script, "down"], env=self.environment, check=True)
        os.close(self.tether)

    def start(self, *command, node="head", **variables):
        """Starts a command as the user, with its output in pipes."""
        self.skip_if_slurm_cannot_run(*command)
        environment = {**self.environment, "LAB_USER": USER,
                       "LD_LIBRARY_PATH": str(self.installation / "lib"), **variables}
        return subprocess.Popen([self.script, "on", node, *map(str, command)], env=environment, cwd=self.work,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                text=True)

    def finish(self, process, timeout=60):
        """Waits for a started command. One that takes too long has its jobs cancelled, and fails the test."""
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            self.cancel_jobs()
            process.kill()
            raise
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def run(self, *command, timeout=60, **options):
        return self.finish(self.start(*command, **options), timeout)

    def srun_command(self, mpi=None):
        return ["srun", "--quiet", f"--mpi={mpi or self.mpi}"]

    def start_srun(self, *arguments, mpi=None, **options):
        return self.start(*self.srun_command(mpi), *arguments, **options)

    def srun(self, *arguments, mpi=None, **options):
        return self.run(*self.srun_command(mpi), *arguments, **options)

    def sbatch(self, script, *options, **variables):
        """Runs the script to its end. Its output is in the result."""
        self.skip_if_slurm_cannot_run(script)
        (self.work / "batch.sh").write_text(f"#!/bin/bash\nset -e\n{script}\n")
        (self.work / "batch.sh").chmod(0o755)
        submitted = self.run("sbatch", "--parsable", "-o", "%j.out", "-e", "%j.err", *options, "batch.sh",
                             **variables)
        assert submitted.returncode == 0, submitted.stderr
        job = submitted.stdout.strip()
        assert eventually(lambda: not self.run("squeue", "-h", "-j", job).stdout, 60), "the job never ended"
        record = self.run("scontrol", "show", "job", job).stdout
        status = int(record.split(" ExitCode=")[1].split(":")[0])
        return subprocess.CompletedProcess(script, status, (self.work / f"{job}.out").read_text(),
                                           (self.work / f"{job}.err").read_text())

    def admin(self, node, script):
        """Runs shell commands as the lab's root, on a node or on "switch", and gives their output."""
        return subprocess.run([self.script, "on", node, "sh", "-ec", script], env=self.environment,
                              cwd=self.work, stdout=subprocess.PIPE, text=True, check=True).stdout

    def plugstack(self, arguments=""):
        """Sets the SPANK plugin's arguments for later steps. None takes the plugin out."""
        line = f"optional {self.installation}/lib/slurm/spank_moor.so {arguments}\n"
        (self.folder / "plugstack.conf").write_text("" if arguments is None else line)

    def cancel_jobs(self):
        self.run("scancel", "--quiet", "--me")  # that of Slurm 26.05 refuses --user=nobody

    def bytes_sent(self, node, interface):
        return int(self.admin(node, f"cat /sys/class/net/{interface}/statistics/tx_bytes"))

    def processes(self, pattern, node=None):
        """The ids, inside the lab, of the live processes whose command lines match."""
        listing = self.admin(node or "head", "ps -o netns= $$; ps -ww -e -o netns= -o pid= -o stat= -o args=")
        here, *rows = (line.split(None, 3) for line in listing.splitlines())
        return [int(process) for space, process, state, command in rows
                if re.search(pattern, command) and state[0] != "Z" and (not node or [space] == here)]

    def kill(self, pattern, node, signal="KILL"):
        victims = self.processes(pattern, node)
        assert victims, f"nothing on {node} is like {pattern}"
        self.admin("head", f"kill -{signal} {' '.join(map(str, victims))} || :")  # one may end the rest

    def leftovers(self):
        """Moor's processes and the tests' programs."""
        listing = self.admin("head", "ps -ww -e -o stat= -o args=").splitlines()
        ours = str(Path(self.installation).parent)
        return [line for line in listing if line.split()[1].startswith(ours) and not line.startswith("Z")]

    def node_states(self):
        return set(self.run("sinfo", "--noheader", "--Node", "--format=%T").stdout.split())

    def check_tidy(self):
        """No job may leave a process behind, or take a node out of service."""
        assert eventually(lambda: not self.leftovers(), 5), self.leftovers()
        assert eventually(lambda: self.node_states() == {"idle"}), self.node_states()


def hello_lines(job):
    """What each rank of `hello` printed, in order of rank, from a job that must have been healthy."""
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return sorted((line.split() for line in job.stdout.splitlines()), key=lambda words: int(words[0]))


def places(job):
    """Each rank's node, from a healthy `hello` whose ranks must all have been in one job."""
    lines = hello_lines(job)
    assert [words[:2] for words in lines] == [[str(rank), str(len(lines))] for rank in range(len(lines))]
    return [words[2] for words in lines]


def the_message(job):
    """The one message that Moor printed for the whole job, with its further lines."""
    messages = re.findall(r"^moor: .*(?:\n  .*)*", job.stderr, re.MULTILINE)
    assert len(messages) == 1, job.stderr
    return messages[0]


def await_hello_lines(process, count):
    """Returns once that many ranks of a started `hello` are past their first exchange."""
    for _ in range(count):
        assert process.stdout.readline(), process.stderr.read()


def set_prolog(lab, node, command):
    """In a lab whose slurm.conf has PROLOG_LINE, gives one node a prolog."""
    lab.admin("head", f"""printf '%s\\n' '#!/bin/sh' '[ $SLURMD_NODENAME != {node} ] || {command}' \\
                              >/run/lab/prolog
                          chmod 755 /run/lab/prolog""")


def drop(lab, node, rule, hook="input", verdict="drop"):
    """Adds a firewall rule on a node, such as "iifname ib0 tcp dport 12000"."""
    lab.admin(node, f"nft 'add table inet wall; add chain inet wall {hook} "
                    f"{{ type filter hook {hook} priority 0; }}; add rule inet wall {hook} {rule} {verdict}'")
