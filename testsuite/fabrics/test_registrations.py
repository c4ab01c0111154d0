"""The provider's cache of registrations stays warm, under a limit on locked memory too."""

import pytest

from case_files import assert_all_passed
from personalities import slow_unless

MiB = 1 << 20


@pytest.mark.parametrize("personality, limit", [
    pytest.param(name, limit, marks=slow_unless((name, limit) == ("mlx5", 12 * MiB)))
    for name in ("mlx5", "irdma", "efa", "cxi") for limit in (None, 64 * MiB, 12 * MiB)])
def test_the_cache_stays_warm(job_on, source, program, efa_with_rdma, personality, limit):
    path = "testsuite/fabrics/programs/registrations.c"
    settings = {} if limit is None else {"STRICT_MEMLOCK": str(limit)}
    job = job_on(personality, 2, program(path), standby=False, **efa_with_rdma, **settings)
    assert_all_passed(job, (source / path).read_text())
