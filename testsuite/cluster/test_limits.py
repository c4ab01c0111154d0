"""Nodes that are short of descriptors, permissions or shared memory."""

from lab import await_hello_lines, places, the_message

LARGE = "bytes=3000000"
MANY_RANKS = ("-N2", "-n32", "--overcommit")


def test_a_low_soft_limit_on_descriptors_is_raised(lab, hello):
    assert len(places(lab.srun(*MANY_RANKS, "prlimit", "--nofile=24:1024", hello))) == 32


def test_a_low_hard_limit_on_descriptors_is_named_with_the_need(lab, hello):
    job = lab.srun(*MANY_RANKS, "prlimit", "--nofile=24:24", hello)
    assert job.returncode != 0
    assert "all 24 of its file descriptors" in the_message(job)
    assert f"needs up to {2 * 16 + 256}" in the_message(job)


def test_a_low_hard_limit_that_the_job_does_not_reach_is_no_error(lab, hello):
    assert places(lab.srun("-N2", "prlimit", "--nofile=24:24", hello)) == ["n1", "n2"]


def test_large_messages_are_copied_where_cross_memory_attach_is_denied(lab, hello, binary):
    no_attach = binary("testsuite/cluster/programs/no_attach.c")
    assert places(lab.srun("-N1", "-n3", no_attach, hello, LARGE)) == ["n1"] * 3


def test_large_messages_are_copied_between_pid_namespaces(lab, hello):
    apart = ("unshare", "--map-current-user", "--pid", "--fork")
    assert places(lab.srun("-N1", "-n3", *apart, hello, LARGE)) == ["n1"] * 3


def test_a_tiny_dev_shm_does_not_matter_and_a_killed_job_leaves_no_file(new_lab, hello):
    lab = new_lab(nodes=1)
    lab.admin("n1", "mount -t tmpfs -o size=4k,mode=1777 tiny /dev/shm")
    files = "find /dev/shm /tmp -xdev -type f; ipcs -m"
    before = lab.admin("n1", files)
    assert places(lab.srun("-n4", hello, LARGE, MOOR_SINGLE_COPY="off")) == ["n1"] * 4

    job = lab.start("srun", "--mpi=moor", "-n4", hello, LARGE, "until=never")
    await_hello_lines(job, 4)
    lab.kill(f"^{hello}|moor-agent", "n1")
    assert lab.finish(job).returncode != 0
    assert lab.admin("n1", files) == before
