"""Holds both of our binary interfaces against those of conda-forge's MPICH 5, and swaps the libraries."""

import re
import subprocess

import pytest

from mpi.headers import read_header
from mpi.test_installation import symbols

PORTABLE = "testsuite/mpi/programs/portable.c"


@pytest.fixture(scope="module")
def build_with_mpich(source, conda, publish, tmp_path_factory):
    def build(wrapper, path, *flags):
        binary = tmp_path_factory.mktemp("theirs") / f"{wrapper}-{(source / path).stem}"
        subprocess.run(["env", "MPICH_CC=cc", "MPICH_CXX=c++", "bash", conda / "bin" / wrapper,
                        source / path, "-o", binary, "-lm", f"-Wl,--disable-new-dtags,-rpath,{conda}/lib",
                        *flags], check=True)
        return publish(binary)

    return build


@pytest.mark.parametrize("library, pattern, fewest", [
    ("libmpi.so.12", r"P?MPIX?_", 1400), ("libmpi_abi.so.1", r"P?MPI_", 1300)])
def test_every_symbol_of_mpi_that_mpich_exports_is_exported(prefix, conda, library, pattern, fewest):
    theirs, ours = ({name for name in symbols(folder / "lib" / library, "--defined-only")
                     if re.match(pattern, name)} for folder in (conda, prefix))
    assert len(theirs) > fewest
    assert sorted(theirs - ours) == []


@pytest.mark.parametrize("our_folder, their_flags", [("include", []), ("include/mpi_abi", ["-DMPI_ABI"])])
def test_the_headers_agree_on_every_constant_type_and_function(prefix, conda, tmp_path, our_folder,
                                                               their_flags):
    ours = read_header([f"-I{prefix / our_folder}"], tmp_path)
    theirs = read_header([f"-I{conda}/include", *their_flags], tmp_path)
    assert len(theirs.constants) > 350 and len(theirs.functions) > 1300
    theirs.constants.pop("MPI_ABI", None)  # from the flag
    assert ours.constants == theirs.constants
    assert (ours.types, ours.layouts, ours.variables) == (theirs.types, theirs.layouts, theirs.variables)
    only_casts = theirs.casts - theirs.functions.keys()
    functions = {name: facts for name, facts in ours.functions.items() if name not in only_casts}
    assert functions == theirs.functions


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_binary_from_mpichs_mpicc_abi_runs_on_moor(build_with_mpich, on_moor, nodes):
    job = on_moor(nodes, 4, build_with_mpich("mpicc_abi", PORTABLE))
    assert (job.returncode, job.stderr) == (0, "")
    assert re.fullmatch(r"4 ranks agree on Moor MPI .* with the standard binary interface\n", job.stdout)


def test_a_binary_from_our_mpicc_abi_runs_on_mpich(program, publish, on_mpich):
    job = on_mpich(2, publish(program(PORTABLE, "-Wl,--enable-new-dtags", abi="standard")))
    assert job.returncode == 0, job.stderr
    assert re.match(r"2 ranks agree on MPICH Version:\s+5\.", job.stdout)


def test_callbacks_work_through_mpichs_cxx_binding(build_with_mpich, on_moor):
    job = on_moor(1, 2, build_with_mpich("mpicxx", "testsuite/mpi/programs/cxx_binding.cxx"))
    assert (job.returncode, job.stderr, job.stdout[:19]) == (0, "", "all called Moor MPI")
