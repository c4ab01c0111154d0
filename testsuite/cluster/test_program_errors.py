"""A program's own error ends its job with a failure, and is not taken for one of the network."""

import re

import pytest

from lab import the_message
from rails import add_second_fabric

BAD_BUFFER = "testsuite/mpi/programs/bad_buffer.c"
LARGE = 8 << 20


def check_bad_buffer(lab, program, call, size, *options):
    job = lab.srun("-N2", *options, program, call, "protected", size)
    assert job.returncode == 1
    assert the_message(job).startswith("moor: rank 0 on n1: the buffer for data ")
    assert f"it has {size} bytes at {job.stdout.strip()}" in the_message(job)


@pytest.mark.parametrize("option",
                         ["--moor-iface=ib0", "--moor-iface=ib0,eno2", "--moor-provider=tcp;ofi_rxm"])
@pytest.mark.parametrize("call", ["send", "receive"])
def test_a_bad_buffer_is_named_with_or_without_a_standby(lab, binary, option, call):
    check_bad_buffer(lab, binary(BAD_BUFFER), call, LARGE, option)


def test_a_bad_buffer_is_named_whole_where_two_rails_share_the_message(new_lab, binary):
    lab = new_lab()
    add_second_fabric(lab)
    check_bad_buffer(lab, binary(BAD_BUFFER), "send", LARGE)

    # The provider may copy the start of the second stripe itself, which ends in a signal.
    message = the_message(lab.srun("-N2", binary(BAD_BUFFER), "receive", "read_only", LARGE))
    assert re.match("moor: rank 0 on n1(: the buffer | was killed by signal 11)", message)


@pytest.mark.parametrize("mpi, arguments", [("pmix", ""), ("moor", None), ("pmix", None), ("pmi2", None)])
def test_an_abort_with_a_multiple_of_256_fails_the_step(lab, hello, mpi, arguments):
    lab.plugstack(arguments)
    job = lab.srun("-N2", hello, "abort=256", mpi=mpi)
    assert job.returncode == 1 and "called MPI_Abort with code 256" in the_message(job)
