"""The installed library, header, compiler wrappers and pkg-config file, as tools use them."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
HELLO = FOLDER / "programs/hello.c"
CFLAGS = shlex.split(os.environ.get("TEST_CFLAGS", ""))
needs_plain_build = pytest.mark.skipif("-fsanitize" in " ".join(CFLAGS), reason="the library is sanitized")


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def symbols(path, which):
    """Maps each dynamic symbol's name to nm's letter for it."""
    return {line.split()[-1]: line.split()[-2] for line in output("nm", "-D", which, path).splitlines()}


@pytest.fixture(scope="module")
def exported(prefix):
    return symbols(prefix / "lib/libmpi.so.12", "--defined-only")


@pytest.fixture(scope="module")
def functions(prefix):
    return set(re.findall(r"^\w+ (MPI_\w+)\(", (prefix / "include/mpi.h").read_text(), re.M))


@pytest.fixture(scope="module")
def moved(prefix, tmp_path_factory):
    return shutil.copytree(prefix, tmp_path_factory.mktemp("moved") / "elsewhere", symlinks=True)


def test_the_library_exports_only_the_symbols_of_mpi(exported):
    assert [name for name in exported if not re.match(r"P?MPIX?_|MPII_|MPIR_Dup_fn$", name)] == []


def test_every_declared_function_is_a_weak_alias_of_its_profiling_name(exported, functions):
    assert "MPI_Send" in functions
    assert {name for name, letter in exported.items() if letter == "W" and "MPIX_" not in name} == functions
    assert {name for name in exported if name.startswith("PMPI_")} == {"P" + name for name in functions}


def test_the_library_never_calls_its_own_functions_by_their_public_names(prefix, functions):
    relocated = output("readelf", "--wide", "--relocs", prefix / "lib/libmpi.so.12")
    assert set(re.findall(r"\bP?(MPI_\w+)", relocated)) & functions == set()


def test_every_function_is_called_by_some_test(source, program, functions):
    called = set()
    for path in FOLDER.rglob("*.c"):
        called |= symbols(program(path.relative_to(source)), "--undefined-only").keys()
    assert sorted(functions - called) == []


def test_a_profiler_sees_each_of_the_programs_calls_once(program, mpiexec):
    job = mpiexec(2, program("testsuite/mpi/programs/profiler.c"))
    assert (job.returncode, job.stdout) == (0, "send 1 isend 0 recv 1 wait 0 sendrecv 1 level 2\n" * 2)


@pytest.mark.parametrize("wrapper, language, standard", [
    ("mpicc", "c", "c89"), ("mpicc", "c", "c17"), ("mpicxx", "c++", "c++11"), ("mpicxx", "c++", "c++20")])
def test_the_header_compiles_without_warnings(prefix, wrapper, language, standard):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wno-long-long", "-Werror"]
    text = "#include <mpi.h>\n#include <mpi.h>\n#if MPI_VERSION < 5\n#error\n#endif\n"
    output(prefix / "bin" / wrapper, f"-std={standard}", *strict, "-fsyntax-only", "-x", language, "-",
           input=text)


@pytest.mark.parametrize("wrapper, language", [("mpicc", "c"), ("mpicxx", "c++")])
def test_a_moved_installation_builds_programs_that_run_with_no_setup(moved, tmp_path, wrapper, language):
    (tmp_path / wrapper).symlink_to(moved / "bin" / wrapper)
    binary = tmp_path / "a name with spaces"
    output(tmp_path / wrapper, *CFLAGS, "-x", language, HELLO, "-o", binary)
    assert str(moved / "lib/libmpi.so.12") in output("ldd", binary)
    assert output(binary, env={}, timeout=60).startswith("0 of 1: Moor MPI ")


@needs_plain_build
def test_a_program_for_the_standard_interface_needs_only_that_library(prefix, program, mpiexec, tmp_path):
    binary = program("testsuite/mpi/programs/portable.c", abi="standard")
    assert re.findall(r"\[(libmpi.*)\]", output("readelf", "--dynamic", binary)) == ["libmpi_abi.so.1"]
    job = mpiexec(3, "-wdir", tmp_path, prefix / "bin/moorctl", "run", binary)
    assert (job.returncode, job.stderr) == (0, "")
    assert re.fullmatch(r"3 ranks agree on Moor MPI .* with the standard binary interface\n", job.stdout)


def test_show_prints_the_command_and_keeps_awkward_words_whole(moved):
    shown = output(moved / "bin/mpicc", "-show", "-cc=other -m64", "-DTEXT=a b;c", "x.c")
    assert shlex.split(shown) == ["other", "-m64", f"-I{moved}/include", "-DTEXT=a b;c", "x.c",
                                  f"-L{moved}/lib", f"-Wl,-rpath,{moved}/lib", "-lmpi"]


def test_a_wrapper_that_only_compiles_passes_no_linker_options(moved):
    shown = output(moved / "bin/mpicxx", "-show", "-c", "x.cpp", env={**os.environ, "MOOR_CXX": "other"})
    assert shown.split() == ["other", f"-I{moved}/include", "-c", "x.cpp"]


def test_pkg_config_gives_flags_that_build_a_program(moved, tmp_path):
    flags = output("pkg-config", "--cflags", "--libs", "moor-mpi",
                   env={**os.environ, "PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")})
    output("cc", *CFLAGS, HELLO, *shlex.split(flags), "-o", tmp_path / "hello")
    assert output(tmp_path / "hello", env={}, timeout=60).startswith("0 of 1: Moor MPI ")


@needs_plain_build
@pytest.mark.skipif(not shutil.which("mpicc.mpich"), reason="needs Debian's libmpich-dev")
def test_a_binary_built_with_debians_mpich_runs_on_moor_by_the_library_path(prefix, mpiexec, tmp_path):
    output("mpicc.mpich", HELLO, "-o", tmp_path / "hello")
    job = mpiexec(2, tmp_path / "hello", LD_LIBRARY_PATH=str(prefix / "lib"))
    assert job.returncode == 0
    assert sorted(line[:16] for line in job.stdout.splitlines()) == ["0 of 2: Moor MPI", "1 of 2: Moor MPI"]
