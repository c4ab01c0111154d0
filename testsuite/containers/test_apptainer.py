"""The host has the plugins, Moor and one libfabric. The image has another Moor and another libfabric."""

import os
import re
from pathlib import Path

import pytest

from lab import the_message

HELLO = "/image/bin/hello"
FAMILY = "/image/bin/family"
TWO_NODES = ["-N2", "--ntasks-per-node=2"]

every_launch = pytest.mark.parametrize("image, mpi", [
    (image, mpi) for image in ["same-protocol", "other-protocol"] for mpi in ["pmix", "moor"]])


def network_of(lab, command, **options):
    """Runs `hello`, and gives the provider and the interface that it has proved."""
    job = lab.srun(*TWO_NODES, *command, HELLO, MOOR_EXPLAIN="1", **options)
    assert (job.returncode, len(job.stdout.splitlines())) == (0, 4), job.stderr
    chosen = re.match(r"moor: 4 ranks on 2 nodes: provider (\S+) on (\w+), proved", the_message(job))
    assert chosen, job.stderr
    return chosen.groups()


def check_family(job, containers):
    """Two parents and two children, all on the image's libraries."""
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    libfabric, = (containers / "libraries").glob("usr/lib/*/libfabric.so.1.*")
    loaded = ["/image/moor/lib/libmpi.so.12.0.0", f"/{libfabric.relative_to(containers / 'libraries')}"]
    assert not any(Path(path).exists() for path in [FAMILY, *loaded]), "the host has the image's files"
    assert sorted(line.split() for line in job.stdout.splitlines()) == [
        [role, node, "4", *loaded] for role in ["child", "parent"] for node in ["n1", "n2"]]


@every_launch
def test_a_job_runs_on_the_fabric_with_the_images_libfabric(lab, inside, image, mpi):
    """libfabric 2 has no provider `net`, which is what Moor chooses with 1.17."""
    assert network_of(lab, inside(image), mpi=mpi) == ("tcp", "ib0")


@every_launch
def test_a_program_that_only_the_image_has_is_spawned_inside_it(lab, inside, containers, image, mpi):
    check_family(lab.srun("-N2", *inside(image), FAMILY, mpi=mpi), containers)


@every_launch
def test_the_sites_deny_holds_inside(lab, inside, image, mpi):
    lab.plugstack("deny=ib*")
    assert network_of(lab, inside(image), mpi=mpi) == ("tcp", "eno2")
    job = lab.srun("-N2", "--moor-iface=ib0", *inside(image), HELLO, mpi=mpi)
    assert job.returncode != 0 and job.stdout == ""
    assert "deny=ib* in plugstack.conf rules out --moor-iface=ib0" in the_message(job)


@every_launch
def test_an_abort_inside_gives_srun_its_code(lab, inside, image, mpi):
    job = lab.srun(*TWO_NODES, *inside(image), HELLO, "rank=2", "abort=7", mpi=mpi)
    assert job.returncode == 7 and "rank 2 on n2 called MPI_Abort" in the_message(job), job.stderr


@every_launch
def test_ranks_with_their_own_processes_and_tmp_are_one_job(lab, inside, image, mpi):
    assert network_of(lab, inside(image, "--contain", "--pid", "--ipc"), mpi=mpi) == ("tcp", "ib0")


@pytest.mark.parametrize("option", ["--cleanenv", "--containall"])
def test_the_ticket_is_all_that_a_clean_environment_needs(lab, inside, option):
    lab.plugstack("deny=ib*")
    script = 'export APPTAINERENV_MOOR_RANK_TICKET="$MOOR_RANK_TICKET" APPTAINERENV_MOOR_EXPLAIN=1; exec "$@"'
    command = ["sh", "-c", script, "sh", *inside("same-protocol", option)]
    assert network_of(lab, command, mpi="moor") == ("tcp", "eno2")


def test_with_no_plugin_the_ranks_meet_through_the_images_pmix(lab, inside, containers):
    lab.plugstack(None)
    assert network_of(lab, inside("same-protocol")) == ("tcp", "ib0")
    check_family(lab.srun("-N2", *inside("same-protocol"), FAMILY), containers)


@pytest.mark.parametrize("mpi, arguments", [("pmix", ""), ("moor", ""), ("pmix", None)])
def test_an_image_that_is_one_file_works_as_a_folder_does(lab, inside, containers, mpi, arguments):
    """Each task mounts it through FUSE, and the mount ends with that task."""
    lab.plugstack(arguments)
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("cannot open /dev/fuse")
    user = {} if Path("/dev/fuse").stat().st_mode & 0o006 == 0o006 else {"LAB_USER": str(os.getuid())}
    command = inside("same-protocol.sif", "--userns")
    assert "fuse.squashfuse" in lab.srun("-n1", *command, "cat", "/proc/mounts", mpi=mpi, **user).stdout
    assert network_of(lab, command, mpi=mpi, **user) == ("tcp", "ib0")
    check_family(lab.srun("-N2", *command, FAMILY, mpi=mpi, **user), containers)
