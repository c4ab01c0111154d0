"""Real programs across nodes: their bytes are right, and they cross the interface that was chosen."""

import re
import shutil

import pytest

NETPIPE = "NPmpich2 -i -n 5 -u 1048576 -o /dev/null"
NETPIPE_BYTES = 10_000_000  # at least: five times each way, of sizes up to 768 KiB
CHATTER = 1_000_000  # at most: Slurm's own traffic and the hub's


@pytest.mark.skipif(not shutil.which("NPmpich2"), reason="netpipe-mpich2 is not installed")
@pytest.mark.parametrize("launcher", ["srun", "sbatch"])
@pytest.mark.parametrize("options, used, unused",
                         [([], "ib0", "eno2"), (["--moor-iface=eno2"], "eno2", "ib0")])
def test_a_binary_built_for_mpich_crosses_the_chosen_interface(lab, launcher, options, used, unused):
    before = {interface: lab.bytes_sent("n2", interface) for interface in (used, unused)}
    if launcher == "srun":
        job = lab.srun("-N2", *options, *NETPIPE.split())
    else:
        job = lab.sbatch(f"srun --mpi={lab.mpi} {NETPIPE}", "-N2", *options)
    assert job.returncode == 0, job.stderr
    assert (job.stdout + job.stderr).count("Integrity check passed") == 36
    assert lab.bytes_sent("n2", used) - before[used] > NETPIPE_BYTES
    assert lab.bytes_sent("n2", unused) - before[unused] < CHATTER


@pytest.mark.parametrize("provider", ["net,tcp", "tcp;ofi_rxm", "udp;ofi_rxd"])
@pytest.mark.parametrize("name", ["point_to_point", "datatypes"])
def test_the_mpi_level_cases_pass_across_two_nodes(lab, binary, source, name, provider):
    path = f"testsuite/mpi/{name}.c"
    job = lab.srun("-N2", "-n3", f"--moor-provider={provider}", binary(path), timeout=240)
    assert (job.returncode, job.stderr) == (0, "")
    assert re.findall(r"^ok (\w+)$", job.stdout, re.M) == re.findall(r"^CASE\((\w+)\)",
                                                                     (source / path).read_text(), re.M)
