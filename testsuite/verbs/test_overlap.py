"""Over verbs, a large receive needs no help from its sender."""

import pytest

from guests import PATIENCE, VERBS
from watching import read_until

pytestmark = pytest.mark.slow


def test_a_receive_finishes_while_its_sender_is_outside_mpi(guests, binary):
    overlap = binary("testsuite/verbs/programs/overlap.c")
    release = guests.work / "release-sender"
    release.unlink(missing_ok=True)
    process = guests.start("srun", "--quiet", "-N2", overlap, 1 << 20, release, **VERBS)
    try:
        assert read_until(process.stdout, lambda text: "\n" in text, PATIENCE) == "received\n"
    finally:
        release.touch()
    ending = guests.finish(process)
    assert (ending.returncode, ending.stderr) == (0, "")
