"""Runs the MPI-level cases and the Fortran programs with their buffers in a GPU's memory (mirror/layer.c).

By default each file has one job on each transport. The slow tests are all its jobs, in each kind of memory.
"""

import functools
import re
import subprocess
from itertools import product

import pytest

from case_files import FILES, asked_by, assert_all_passed, cases_in, settings_of, shapes_of
from fabrics.personalities import slow_unless
from fortran.test_bindings import built, components, is_flang  # noqa: F401

MEMORIES = ("device", "mixed", "managed", "pinned")
MOST_RANKS = 8  # that share one GPU

# Files, and cases, that cannot hold under mirroring or gain nothing from it.
LEFT_OUT = {
    "attributes": "passes no buffer",
    "environment": "passes no buffer",
    "groups": "passes no buffer",
    "hardware": "passes no buffer",
    "info": "passes no buffer",
    "huge": "its gigabytes are one piece of memory, mapped many times",
    "runs_of_any_length_are_the_providers_and_touch_nothing_else": "the provider moves only host memory",
    "more_puts_than_its_queue_holds_are_all_the_providers": "the provider moves only host memory",
}

# These poll their memory without an MPI call.
WATCHED = {"one_sided", "progress_thread"}

# These take long, for paths that other files cover.
LONG = {"floods", "limits", "many_communicators"}

# These also run by default in mixed memory, where the two ends of a transfer often differ.
WIDEST = {"collectives", "datatypes", "one_sided", "partitioned", "point_to_point", "reductions"}

FORTRAN = ("header.f", "older.f90", "modern.f90", "sections.f90", "files.f90", "components.f90")


def jobs():
    for path in FILES:
        if path.stem in LEFT_OUT:
            continue
        asked = asked_by(path)
        shapes = [(transport, int(count)) for transport, count in shapes_of(asked)
                  if int(count) <= MOST_RANKS]
        # For each transport, the largest job of up to four ranks, or else the only one.
        usual = dict(sorted(shapes, key=lambda shape: (shape[1] <= 4, shape[1])))
        memories = {"device", "mixed"} if path.stem in WIDEST else {"device"}
        is_short = path.stem not in LONG and "speed" not in asked
        for (transport, count), memory in product(shapes, MEMORIES):
            is_usual = transport in ("shm", "network", "rma") and count == usual[transport]
            yield pytest.param(path, count, transport, settings_of(asked), memory,
                               marks=slow_unless(is_short and is_usual and memory in memories),
                               id=f"{path.stem}-{count}-{transport}-{memory}")


def fortran_jobs():
    for name, transport, memory in product(FORTRAN, ("shm", "network"), MEMORIES):
        yield pytest.param(name, transport, memory, marks=slow_unless(memory == "device"))


@pytest.fixture(scope="module")
def mirrored(mpiexec, mirror, driver):
    """Like mpiexec. If the job succeeds, each rank must have had the layer, and some buffers a mirror."""

    def run(ranks, *command, **settings):
        # With TEST_SLOW, the cases themselves grow to millions of buffers.
        preload = ["env", "-u", "TEST_SLOW", f"LD_PRELOAD={mirror}", "ASAN_OPTIONS=verify_asan_link_order=0"]
        job = mpiexec(ranks, *preload, *command, **driver, **settings)
        report = re.compile(r"^mirrored (\d+) buffers\n", re.M)
        counts = [int(count) for count in report.findall(job.stdout)]
        assert job.returncode != 0 or (len(counts) == ranks and sum(counts) > 0)
        job.stdout = report.sub("", job.stdout)
        return job

    return run


@pytest.mark.parametrize("path, ranks, transport, settings, memory", jobs())
def test_every_case_passes(source, program, mirrored, path, ranks, transport, settings, memory):
    text = re.sub(rf"^CASE\(({'|'.join(LEFT_OUT)})\)", "", path.read_text(), flags=re.M)
    watch = {"MIRROR_WATCH": "1"} if path.stem in WATCHED else {}
    job = mirrored(ranks, program(path.relative_to(source)), *cases_in(text), transport=transport,
                   MIRROR_MEMORY=memory, **watch, **settings)
    assert_all_passed(job, text)


@pytest.fixture(scope="module")
def fortran(request, prefix):
    """Builds a program of testsuite/fortran."""
    wrapper = prefix / "bin/mpifort"
    if not wrapper.exists() or subprocess.run([wrapper, "--version"], capture_output=True).returncode != 0:
        pytest.skip("needs a Fortran compiler")
    return functools.partial(request.getfixturevalue("built"), "mpifort")


@pytest.mark.parametrize("name, transport, memory", fortran_jobs())
def test_a_fortran_program_passes_its_checks(request, fortran, mirrored, tmp_path, name, transport, memory):
    if name == "components.f90":
        request.getfixturevalue("components")
    job = mirrored(2, fortran(name), tmp_path / "file", transport=transport, MIRROR_MEMORY=memory)
    assert (job.returncode, job.stderr, job.stdout) == (0, "", "passed on Moor MPI\n" * 2)
