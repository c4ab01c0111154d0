"""The MPI-level cases on each personality."""

from itertools import product

import pytest

from case_files import assert_all_passed, network_jobs
from personalities import PERSONALITIES, slow_unless

WIDEST = ("point_to_point", "busy_pairs", "one_sided")
BUSIEST = (*WIDEST, "collectives", "datatypes", "floods", "window_contention")

# Each variant's settings, and the files that it runs, if not all. In the plain one, the fabric also carries
# what stays within a node.
VARIANTS = {
    "plain": ({"standby": False, "MOOR_SHM": "off"}, None),
    "standby": ({"STRICT_REFUSALS": "16"}, BUSIEST),
    "two-cards": ({"STRICT_CARDS": "2"}, WIDEST),
    "8-MiB-locked": ({"STRICT_MEMLOCK": str(8 << 20)}, WIDEST),
    "shared-queue": ({"FI_OFI_RXM_USE_SRX": "1", "STRICT_REFUSALS": "16"}, BUSIEST),  # only mlx5 has one
}
SAMPLE = {("mlx5", "busy_pairs", "shared-queue"), ("mlx5", "point_to_point", "standby"),
          ("opx", "matching", "plain"), ("cxi", "one_sided", "standby")}


def jobs():
    for (path, ranks, settings), personality, variant in product(network_jobs(), PERSONALITIES, VARIANTS):
        more_settings, files = VARIANTS[variant]
        if (files is None or path.stem in files) and (variant != "shared-queue" or personality == "mlx5"):
            name = (personality, path.stem, variant)
            yield pytest.param(personality, path, ranks, {**settings, **more_settings}, id="-".join(name),
                               marks=slow_unless(name in SAMPLE))


@pytest.mark.parametrize("personality, path, ranks, settings", jobs())
def test_every_case_passes(job_on, source, program, efa_with_rdma, personality, path, ranks, settings):
    job = job_on(personality, ranks, program(path.relative_to(source)), **efa_with_rdma, **settings)
    assert_all_passed(job, path.read_text())
