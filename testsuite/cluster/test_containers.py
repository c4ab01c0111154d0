"""Ranks that see other files than their node does. A mount namespace is the container here, and the lane
`containers` runs real images."""

import glob
import os
import shutil

import pytest

from lab import places, the_message

DYNAMIC = "testsuite/mpi/programs/dynamic.c"

# Runs a command where /mnt shows what the node has in ./image.
ENTER = """#!/bin/sh
exec unshare --map-current-user --keep-caps --mount sh -ec 'mount --bind image /mnt; exec "$@"' sh "$@"
"""


@pytest.fixture
def lab(new_lab, binary):
    """Its nodes have no libfabric that works, and the image has."""
    lab = new_lab()
    image = lab.work / "image"
    image.mkdir()
    libfabric = os.path.realpath(glob.glob("/usr/lib/*/libfabric.so.1")[0])
    shutil.copy(libfabric, image / "libfabric.so.1")
    (image / "dynamic").symlink_to(binary(DYNAMIC))
    for node in lab.nodes:
        lab.admin(node, f"mount --bind /dev/null {libfabric}")
    lab.environment["INSIDE"] = f"/mnt:{lab.installation}/lib"
    (lab.work / "enter").write_text(ENTER.replace('exec "$@"', 'LD_LIBRARY_PATH=$INSIDE exec "$@"'))
    (lab.work / "enter").chmod(0o755)
    return lab


def launchers(lab):
    return {"srun": [*lab.srun_command(), "-N2", "-n2", "-c4"],
            "mpiexec": ["salloc", "--quiet", "-N2", "-n8", lab.installation / "bin/mpiexec",
                        "-ppn", 1, "-n", 2]}


def test_the_network_is_proved_with_the_images_libfabric_and_under_the_sites_policy(lab, hello):
    assert "cannot load libfabric" in lab.srun("-N2", hello).stderr
    lab.plugstack("deny=ib*")
    for launcher in launchers(lab).values():
        job = lab.run(*launcher, "./enter", hello, MOOR_EXPLAIN="on")
        assert job.returncode == 0 and " on eno2, proved" in the_message(job), job.stderr


def test_children_start_inside_the_container(lab):
    for launcher in launchers(lab).values():
        job = lab.run(*launcher, "./enter", "/mnt/dynamic", "places", 2, "n2")
        assert (job.returncode, job.stderr) == (0, "")
        assert job.stdout.count("child n2") == 2

    job = lab.srun("-N1", "-n2", "-c2", "./enter", "/mnt/dynamic", "places", 2)
    assert (job.returncode, job.stdout.count("child n1 4 memory")) == (0, 2), job.stderr


def test_children_keep_off_a_host_that_has_no_container(lab):
    job = lab.run("salloc", "--quiet", "-N2", "-n2", lab.installation / "bin/mpiexec", "-n", 1, "./enter",
                  "/mnt/dynamic", "places", 2)
    assert (job.returncode, job.stdout.count("child n1")) == (0, 2), job.stderr


def test_what_a_rank_preloads_runs_only_inside_its_container(lab, hello, binary):
    witness = binary("testsuite/cluster/programs/witness.c", "-shared", "-fPIC")
    assert places(lab.srun("-N2", "./enter", "env", f"LD_PRELOAD={witness}", hello)) == ["n1", "n2"]
    assert set((lab.work / "witnessed").read_text().splitlines()) == {"hello inside", "moor-agent inside"}


def test_a_rank_in_a_container_cannot_spawn_beside_ranks_that_are_in_none(new_lab, binary):
    lab = new_lab()
    (lab.work / "image").mkdir()
    (lab.work / "enter").write_text(ENTER)
    (lab.work / "enter").chmod(0o755)
    (lab.work / "image/libfabric.so.1").touch()
    witness = binary("testsuite/cluster/programs/witness.c", "-shared", "-fPIC")
    script = f'[ $SLURM_PROCID = 0 ] && exec ./enter env LD_AUDIT={witness} "$@"; exec "$@"'
    job = lab.srun("-N2", "-n2", "-c2", "sh", "-c", script, "sh", binary(DYNAMIC), "places", 1, "n2")
    assert job.returncode != 0 and "child" not in job.stdout
    assert "the parent runs in a container, and the job has none on n2" in job.stderr
    assert {line.split()[1] for line in (lab.work / "witnessed").read_text().splitlines()} == {"inside"}


def test_under_mpiexec_a_container_lasts_until_the_children_in_it_have_finished(new_lab, binary):
    lab = new_lab(nodes=1)
    job = lab.run(lab.installation / "bin/mpiexec", "-n", 1, "unshare", "--map-current-user", "--pid",
                  "--fork", "--mount-proc", binary(DYNAMIC), "ending", "well", node="n1")
    assert (job.returncode, job.stdout.count("has finished")) == (0, 2), job.stderr
