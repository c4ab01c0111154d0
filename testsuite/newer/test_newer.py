"""The ranks load the newer libraries, while Slurm keeps the system's."""

import re

import pytest

from lab import hello_lines, the_message

SHOW_LIBRARIES = "run=cat /proc/$PPID/maps >loaded"


def interfaces(job):
    return [words[3] for words in hello_lines(job)]


def loaded_from(lab, folder):
    """By rank 1 of the last job."""
    return set(re.findall(rf"{folder}/(\w+)\.so", (lab.work / "loaded").read_text()))


def run(lab, hello, newer, *arguments, **options):
    """conda-forge's PMIx lacks munge, and warns of that unless the ranks are told to do without."""
    return lab.srun("-N2", "env", "PMIX_SECURITY_MODE=native", hello, *arguments,
                    LD_LIBRARY_PATH=f"{lab.installation}/lib:{newer}", **options)


@pytest.mark.parametrize("mpi", ["pmix", "moor"])
def test_the_plugin_proves_and_chooses_with_libfabric_2(lab, hello, newer, mpi):
    job = run(lab, hello, newer, SHOW_LIBRARIES, mpi=mpi)
    assert interfaces(job) == ["ib0", "ib0"]
    assert "libfabric" in loaded_from(lab, newer)


def test_ranks_meet_through_the_newer_pmix_where_there_is_no_plugin(lab, hello, newer):
    lab.plugstack(None)
    job = run(lab, hello, newer, SHOW_LIBRARIES, MOOR_EXPLAIN="1")
    assert job.returncode == 0 and " on ib0, proved" in the_message(job)
    assert {"libfabric", "libpmix"} <= loaded_from(lab, newer)


def test_an_abort_through_the_newer_pmix_ends_the_job(lab, hello, newer):
    lab.plugstack(None)
    job = run(lab, hello, newer, "abort=7")
    assert job.returncode != 0 and "MPI_Abort" in job.stderr, job.stderr
