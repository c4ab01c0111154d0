"""A buffer that the kernel cannot use ends the job with a message about that buffer, and blames no port."""

import pytest

MiB = 1 << 20
CONDITIONS = {"unmapped": "is not mapped", "protected": "is protected", "read_only": "is read-only",
              "truncated": "lies past the end of a mapped file"}


@pytest.fixture(scope="module")
def bad_buffer(program):
    return program("testsuite/mpi/programs/bad_buffer.c")


def check_message(job, subject, verb, flaw, size):
    first, *advice = job.stderr.splitlines()
    assert job.returncode == 1 and first.startswith("moor: rank 0 on "), job.stderr
    assert first.endswith(f": the buffer for {subject} cannot be {verb}: it has {size} bytes at "
                          f"{job.stdout.strip()}, and the memory at byte {size // 4} {CONDITIONS[flaw]}")
    assert [line.split(":")[0] for line in advice] == ["  likely cause", "  try"]


@pytest.mark.parametrize("transport", ["shm", "network", "rxm"])
@pytest.mark.parametrize("call, flaw",
                         [("send", "unmapped"), ("send", "truncated"), ("receive", "read_only")])
def test_a_large_message_with_a_bad_buffer_ends_the_job(mpiexec, bad_buffer, transport, call, flaw):
    job = mpiexec(2, bad_buffer, call, flaw, str(8 * MiB), transport=transport)
    subject, verb = ("data to rank 1", "read") if call == "send" else ("data from rank 1", "written")
    check_message(job, subject, verb, flaw, 8 * MiB)


def test_a_message_that_is_copied_for_replay_from_a_bad_buffer_kills_its_rank(mpiexec, bad_buffer):
    job = mpiexec(2, bad_buffer, "send", "protected", "65536", transport="network")
    assert job.returncode == 128 + 11 and job.stderr.startswith("moor: rank 0 on "), job.stderr


@pytest.mark.parametrize("transport", ["shm", "network", "rma"])
@pytest.mark.parametrize("call, subject, verb", [("put", "data to rank 1", "read"),
                                                 ("get", "data from rank 1", "written"),
                                                 ("window", "data from rank 1", "written")])
def test_a_put_or_get_with_a_bad_buffer_ends_the_job(mpiexec, bad_buffer, transport, call, subject, verb):
    job = mpiexec(2, bad_buffer, call, "protected", str(8 * MiB), transport=transport)
    check_message(job, subject, verb, "protected", 8 * MiB)


@pytest.mark.parametrize("call, flaw, verb",
                         [("write", "protected", "read"), ("read", "read_only", "written")])
def test_a_bad_buffer_is_not_taken_for_a_bad_file(mpiexec, bad_buffer, tmp_path, call, flaw, verb):
    job = mpiexec(1, "-wdir", tmp_path, bad_buffer, call, flaw, str(MiB))
    assert "MPI_ERR_BUFFER" in job.stderr
    check_message(job, "'data'", verb, flaw, MiB)


def test_read_only_memory_can_be_sent(mpiexec, bad_buffer):
    job = mpiexec(2, bad_buffer, "send", "read_only", str(8 * MiB), transport="network")
    assert (job.returncode, job.stderr) == (0, "")
