"""MPI-IO from two clients of the kernel's NFS server, mounted with the default options."""

import struct
import uuid

import pytest

from case_files import FILES, assert_all_passed

ROWS = 20_000


class Folder:
    """A new folder on NFS. Consecutive ranks of its jobs are on different clients."""

    def __init__(self, guests, mount):
        self.guests = guests
        name = uuid.uuid4().hex
        self.path = f"/mnt/{mount}/{name}"
        self.on_server = f"/run/export/{mount}/{name}"
        guests.admin("n1", f"mkdir -m 777 {self.on_server}")
        for node in guests.nodes:
            options = guests.admin(node, f"findmnt -no OPTIONS -T {self.path}")
            assert f"vers={mount[-1]}" in options and "noac" not in options and "local_lock=none" in options

    def srun(self, ranks, *command):
        return self.guests.srun("-N2", f"-n{ranks}", "--distribution=cyclic", "--chdir", self.path, *command,
                                TEST_SLOW_WRITES="1")

    def serve(self, script):
        return self.guests.admin("n1", f"cd {self.on_server}; {script}")


@pytest.fixture(params=["nfs4", "nfs3"])
def folder(guests, request):
    return Folder(guests, request.param)


@pytest.mark.parametrize("path", [path for path in FILES if path.stem.startswith("file")],
                         ids=lambda path: path.stem)
def test_every_case_passes_and_leaves_no_file(folder, source, binary, path):
    assert_all_passed(folder.srun(4, binary(path.relative_to(source))), path.read_text())
    assert folder.serve("ls -A") == ""


@pytest.mark.parametrize("datarep, order", [("native", "="), ("external32", ">")])
def test_the_server_holds_what_one_job_wrote_and_another_reads_it(guests, folder, columns, datarep, order):
    for ranks, verb in [(3, "write"), (2, "read")]:
        job = folder.srun(ranks, columns, verb, "table", datarep, 6 * ROWS // ranks)
        assert (job.returncode, job.stdout, job.stderr) == (0, "", "")
    folder.serve(f"cp table {guests.work}")
    assert (guests.work / "table").read_bytes() == struct.pack(f"{order}{6 * ROWS}d", *range(6 * ROWS))


def test_a_full_server_is_named_at_every_rank(folder, columns, failures):
    folder.serve("mount -o remount,size=$(($(du -sk /run/export | cut -f1) + 64))k /run/export")
    try:
        classes, messages = failures(folder.srun(3, columns, "write", "table", "native", ROWS))
    finally:
        folder.serve("mount -o remount,size=50% /run/export")
    assert classes == ["MPI_ERR_NO_SPACE"] * 3
    assert all("No space left on device" in message for message in messages)


def test_a_denied_permission_is_named_at_every_rank(folder, columns, failures):
    folder.serve("mkdir -m 755 closed")
    classes, messages = failures(folder.srun(2, columns, "write", "closed/table", "native", 1))
    assert classes == ["MPI_ERR_ACCESS"] * 2
    assert all("'closed/table' on n1: Permission denied" in message for message in messages)
