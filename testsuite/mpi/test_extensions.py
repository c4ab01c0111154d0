"""What binaries that were built for MPICH import beyond the standard. extensions.c has the rest."""

import re
import shutil
import subprocess

import pytest

from test_installation import needs_plain_build, symbols


def test_every_extension_is_either_tested_or_refused_as_the_manual_says(source, prefix, program, mpiexec):
    exported = {name for name in symbols(prefix / "lib/libmpi.so.12", "--defined-only")
                if name.startswith("MPIX_")}
    table = "".join(re.findall(r"^\|.*", (source / "doc/reference/migrating.md").read_text(), re.M))
    listed = set(re.findall(r"MPIX_\w+", table))
    refused = listed | {name + "_c" for name in listed} & exported
    job = mpiexec(1, program("testsuite/mpi/programs/refusals.c", "-ldl"), *sorted(refused))
    assert (job.returncode, job.stdout.split()) == (0, sorted(refused))
    called = symbols(program("testsuite/mpi/extensions.c"), "--undefined-only")
    called |= symbols(program("testsuite/mpi/programs/gpu_queries.c"), "--undefined-only")
    assert exported - refused - called.keys() == set()


@needs_plain_build
@pytest.mark.skipif(not shutil.which("mpicxx.mpich"), reason="needs Debian's libmpich-dev")
def test_callbacks_work_through_the_cxx_binding_of_debians_mpich(source, prefix, mpiexec, tmp_path):
    binary = tmp_path / "cxx_binding"
    subprocess.run(["mpicxx.mpich", "-fno-lto", source / "testsuite/mpi/programs/cxx_binding.cxx",
                    "-o", binary], check=True)
    job = mpiexec(2, binary, LD_LIBRARY_PATH=str(prefix / "lib"))
    assert (job.returncode, job.stderr, job.stdout[:19]) == (0, "", "all called Moor MPI")
