"""MPI-IO across nodes, on file systems that are full, closed or not shared, and beside MPICH."""

import re
import struct
import subprocess

import pytest

ROWS = 100_000


@pytest.fixture(scope="session")
def columns(binary):
    return binary("testsuite/cluster/programs/columns.c")


@pytest.fixture(scope="session")
def failures(prefix):
    """Gives each rank's error class and message, from a run of columns.c."""
    classes = {number: name for name, number in
               re.findall(r"#define (MPI_ERR_\w+) (\d+)", (prefix / "include/mpi.h").read_text())}

    def read(job):
        assert (job.returncode, job.stderr) == (0, "")
        lines = sorted(line.split(" ", 2) for line in job.stdout.splitlines())
        return [classes[number] for _, number, _ in lines], [message for _, _, message in lines]

    return read


@pytest.fixture
def local_disk(lab):
    """A folder that only n1 has, with 64 KiB of room."""
    folder = lab.work / "local"
    folder.mkdir()
    lab.admin("n1", f"mount -t tmpfs -o size=64k,mode=1777 none {folder}")
    yield folder
    lab.admin("n1", f"umount {folder}")
    folder.rmdir()


def test_the_mpi_level_cases_pass_across_two_nodes(lab, binary):
    job = lab.srun("-N2", "-n5", binary("testsuite/mpi/file_views.c"), timeout=240)
    assert (job.returncode, job.stderr) == (0, "")
    assert "ok random_accesses_through_random_views_agree_with_a_model" in job.stdout


def test_a_full_disk_is_named_at_every_rank(lab, columns, failures, local_disk):
    classes, messages = failures(lab.srun("-w", "n1", "-n3", columns, "write", "local/table", "native", ROWS))
    assert classes == ["MPI_ERR_NO_SPACE"] * 3
    assert all("'local/table' on n1: No space left on device" in message for message in messages)


def test_a_folder_that_one_node_does_not_see_is_named_with_the_node(lab, columns, failures, local_disk):
    classes, messages = failures(lab.srun("-N2", "-n3", columns, "write", "local/table", "native", 1))
    assert classes == ["MPI_ERR_NO_SUCH_FILE"] * 3
    assert all("'local/table' on n2" in message for message in messages)
    assert list(local_disk.iterdir()) == []


def test_a_denied_permission_is_named_at_every_rank(lab, columns, failures):
    (lab.work / "closed").mkdir(0o555)
    classes, messages = failures(lab.srun("-N2", columns, "write", "closed/table", "native", 1))
    assert classes == ["MPI_ERR_ACCESS"] * 2
    assert all("'closed/table' on n1: Permission denied" in message for message in messages)


@pytest.mark.parametrize("datarep, order", [("native", "="), ("external32", ">")])
def test_mpich_reads_our_files_and_we_read_its(lab, columns, commons, source, datarep, order):
    theirs = commons / "columns-mpich"
    subprocess.run(["mpicc.mpich", source / "testsuite/cluster/programs/columns.c", "-o", theirs], check=True)

    def moor(verb, name):
        return lab.srun("-N2", "-n3", columns, verb, name, datarep, ROWS)

    def mpich(verb, name):
        return lab.run("mpiexec.mpich", "-n", 2, theirs, verb, name, datarep, ROWS * 3 // 2,
                       LD_LIBRARY_PATH="")

    for writer, reader in [(moor, mpich), (mpich, moor)]:
        name = f"{writer.__name__}.{datarep}"
        for job in [writer("write", name), reader("read", name)]:
            assert (job.returncode, job.stdout, job.stderr) == (0, "", "")
        assert (lab.work / name).read_bytes() == struct.pack(f"{order}{3 * ROWS}d", *range(3 * ROWS))
