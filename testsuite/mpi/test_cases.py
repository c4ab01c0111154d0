"""Runs every file of cases in this folder (see harness.h), as the comments at its top ask:

    // ranks: 1 2 5                  the sizes of job; 2 if not given
    // network ranks: 2              the sizes for transports other than shm, if they differ
    // transports: shm network rxm   from conftest.py; shm and network if not given
    // settings: MOOR_X=1            for the ranks' environment
    // speed: slow                   runs only with TEST_SLOW=1
    // interfaces: mpich             the binary interfaces; mpich and standard if not given

Under the standard interface only a few files run by default, and the rest with TEST_SLOW=1.
"""

import re
from itertools import product

import pytest

from case_files import FILES, asked_by, assert_all_passed, settings_of, shapes_of

QUICK_UNDER_BOTH = {"binary_interface", "errors", "requests"}


def jobs():
    for path in FILES:
        asked = asked_by(path)
        settings = settings_of(asked)
        for abi, (transport, count) in product(asked.get("interfaces", ["mpich", "standard"]),
                                               shapes_of(asked)):
            is_quick = abi == "mpich" or (path.stem in QUICK_UNDER_BOTH and transport == "shm")
            marks = [] if is_quick and asked.get("speed") != ["slow"] else [pytest.mark.slow]
            yield pytest.param(path, count, transport, settings, abi, marks=marks,
                               id=f"{path.stem}-{count}-{transport}-{abi}")


@pytest.mark.parametrize("path, ranks, transport, settings, interface", jobs())
def test_every_case_passes(source, program, mpiexec, path, ranks, transport, settings, interface):
    text = path.read_text()
    if interface == "standard":
        text = re.sub(r"#ifndef MPI_ABI_VERSION.*?#endif", "", text, flags=re.S)
    job = mpiexec(ranks, program(path.relative_to(source), abi=interface), transport=transport, **settings)
    assert_all_passed(job, text)
