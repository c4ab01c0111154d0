"""Two emulated machines under Slurm: contrib/guests, with the methods of a Lab."""

import os
import subprocess
import tempfile
from pathlib import Path

from lab import CLEAN_ENVIRONMENT, Lab, eventually
from watching import read_until

VERBS = {"MOOR_PROVIDER": "verbs;ofi_rxm"}

# An emulated processor is some 30 times slower, and may share a real one with a compiler.
PATIENCE = 600


class Guests(Lab):
    """The nodes are n1, which is also the head, and n2. `kind` is contrib/guests's LAB_KIND."""

    def __init__(self, script, installation, folder, kind, tethered=True):
        self.script = script
        self.installation = installation
        self.nodes = ["n1", "n2"]
        self.folder = folder / "lab"
        self.work = folder / "work"
        self.work.mkdir(exist_ok=True)
        self.work.chmod(0o1777)
        cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
        self.environment = {**CLEAN_ENVIRONMENT, "LAB_DIR": str(self.folder), "HOME": str(self.work),
                            "XDG_CACHE_HOME": cache, "LAB_KIND": kind}

        tether, self.tether = os.pipe()
        if not self.folder.exists():
            settings = {"LAB_TETHER": str(tether)} if tethered else {}
            if kind == "site" and tethered:  # for --mpi=moor; guests that stay would outlive the folder
                settings["LAB_PLUGINDIR"] = str(installation / "lib/slurm")
            subprocess.run([script, "up"], env={**self.environment, **settings}, cwd=self.work,
                           pass_fds=[tether], check=True)
        os.close(tether)
        self.plugstack()

    def finish(self, process, timeout=PATIENCE):
        return super().finish(process, timeout)

    def run(self, *command, timeout=PATIENCE, **options):
        return super().run(*command, timeout=timeout, **options)

    def srun(self, *arguments, mpi="none", **options):
        """The plugin needs no PMIx, which takes an emulated slurmstepd seconds to start."""
        return super().srun(*arguments, mpi=mpi, **options)

    def cable(self, node, interface, state):
        """State "off" takes the carrier from that node's interface. The other node sees only silence."""
        subprocess.run([self.script, "cable", node, interface, state], env=self.environment, check=True)

    def lose_everything(self):
        """Nothing that n2 sends on ib0 arrives, and neither node is told. Gives the function to repair it."""
        self.admin("n2", "tc qdisc add dev ib0 root netem loss 100%")
        return lambda: self.admin("n2", "tc qdisc delete dev ib0 root")

    def counters(self, node, *names):
        """rxe0's: sent_pkts counts packets, and rdma_sends whole messages but no RDMA transfers."""
        script = f"cd /sys/class/infiniband/rxe0/ports/1/hw_counters; cat {' '.join(names)}"
        return [int(word) for word in self.admin(node, script).split()]

    def mend(self):
        """Undoes what tests do to ib0. A Soft-RoCE device that has sent without a link must be made anew."""
        for number, node in enumerate(self.nodes, 1):
            self.cable(node, "ib0", "on")
            self.admin(node, f"""rdma link delete rxe0
                                 tc qdisc delete dev ib0 root 2>/dev/null || true
                                 ip address replace 10.2.0.{number}/24 dev ib0
                                 ip link set ib0 down # for its link-local address, which rxd needs
                                 ip link set ib0 up
                                 ip neighbour flush dev ib0
                                 rdma link add rxe0 type rxe netdev ib0
                                 chmod 666 /dev/infiniband/*""")

    def leftovers(self):
        ours = str(self.installation.parent)
        lines = "".join(self.admin(node, "ps -ww -eo stat=,args=") for node in self.nodes).splitlines()
        return [line for line in lines if line.split()[1].startswith(ours) and not line.startswith("Z")]

    def check_tidy(self):
        assert eventually(lambda: not self.leftovers(), 60), self.leftovers()
        assert eventually(lambda: self.node_states() == {"idle"}, 120), self.node_states()


class Paused:
    """A run of `hello` whose ranks have talked once. Each waits outside MPI until told to talk again."""

    def __init__(self, guests, *command, **variables):
        self.signals = Path(tempfile.mkdtemp(dir=guests.work))
        self.signals.chmod(0o755)
        wrapper = f'exec "$@" rank=$SLURM_PROCID until={self.signals}/$SLURM_PROCID'
        self.process = guests.start("srun", "--quiet", "-N2", "sh", "-c", wrapper, "sh", *command,
                                    **variables)
        read_until(self.process.stdout, lambda text: text.count("\n") == 2, PATIENCE)

    def resume(self, rank):
        (self.signals / str(rank)).touch()
