"""The MPI-level cases on each personality."""

import pytest

from case_files import assert_all_passed, network_jobs
from personalities import PERSONALITIES, slow_unless

# The plain variant has no standby. The others run only the files that move the most data.
VARIANTS = {
    "plain": {"standby": False},
    "standby": {"STRICT_REFUSALS": "16"},
    "two-cards": {"STRICT_CARDS": "2"},
    "8-MiB-locked": {"STRICT_MEMLOCK": str(8 << 20)},
}
BUSIEST = ("point_to_point", "collectives", "datatypes", "floods", "one_sided", "window_contention")
SAMPLE = {("mlx5", "point_to_point", "standby"), ("efa", "point_to_point", "plain"),
          ("opx", "matching", "plain"), ("cxi", "one_sided", "standby")}


def jobs():
    for path, ranks, settings in network_jobs():
        for personality in PERSONALITIES:
            for variant in VARIANTS if path.stem in BUSIEST else ["plain"]:
                if variant in ("plain", "standby") or path.stem in ("point_to_point", "one_sided"):
                    name = (personality, path.stem, variant)
                    yield pytest.param(personality, path, ranks, {**settings, **VARIANTS[variant]},
                                       id="-".join(name), marks=slow_unless(name in SAMPLE))


@pytest.mark.parametrize("personality, path, ranks, settings", jobs())
def test_every_case_passes(job_on, source, program, personality, path, ranks, settings):
    job = job_on(personality, ranks, program(path.relative_to(source)), **settings)
    assert_all_passed(job, path.read_text())
