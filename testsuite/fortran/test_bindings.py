"""The three Fortran bindings, with programs built by Moor's mpifort and by that of Debian's MPICH."""

import functools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parent / "programs"
SANITIZERS = [flag for flag in shlex.split(os.environ.get("TEST_CFLAGS", "")) if "sanitize" in flag]
MPICH = "mpifort.mpich"
needs_mpich = pytest.mark.skipif(not shutil.which(MPICH), reason="needs Debian's libmpich-dev")


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def exported(library):
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()}


@pytest.fixture(scope="module")
def is_flang(prefix):
    return "flang" in output(prefix / "bin/mpifort", "--version").splitlines()[0]


@pytest.fixture(scope="module")
def built(prefix, is_flang, tmp_path_factory):
    """built("mpif90", "x.f90") gives the program. Moor's wrappers run from a folder that was moved."""
    folder = tmp_path_factory.mktemp("fortran")
    moved = shutil.copytree(prefix, folder / "moved", symlinks=True)
    output(moved / "bin/mpicc", "-c", PROGRAMS / "c_side.c", cwd=folder)

    @functools.cache
    def build(wrapper, name, level="-O0"):
        binary = folder / f"{wrapper}-{Path(name).stem}"
        compiler = wrapper if wrapper == MPICH else moved / "bin" / wrapper
        checks = [] if is_flang and wrapper != MPICH else ["-fcheck=bounds"]
        output(compiler, level, *checks, *SANITIZERS, PROGRAMS / name, PROGRAMS / "check.f90", "c_side.o",
               "-o", binary, cwd=folder)
        return binary

    return build


@pytest.fixture(scope="module")
def run(prefix):
    def launch(ranks, *command):
        return output("timeout", "--kill-after=5", "120", prefix / "bin/mpiexec", "-n", str(ranks), *command,
                      env={"PATH": os.environ["PATH"]}, stdin=subprocess.DEVNULL)

    return launch


CASES = [("mpif77", "header.f", 2), ("mpif90", "older.f90", 2), ("mpif90", "spawn.f90", 1),
         ("mpifort", "modern.f90", 2), ("mpifort", "sections.f90", 2), ("mpifort", "files.f90", 2)]


@pytest.mark.parametrize("wrapper, name, ranks", CASES)
def test_a_program_built_with_moor_passes_its_checks(built, run, tmp_path, wrapper, name, ranks):
    assert run(ranks, built(wrapper, name), tmp_path / "file") == "passed on Moor MPI\n" * ranks


@needs_mpich
@pytest.mark.parametrize("name, ranks", [case[1:] for case in CASES])
def test_a_program_built_with_mpich_passes_its_checks_on_moor(built, run, prefix, is_flang, tmp_path, name,
                                                              ranks):
    if is_flang and name in ("older.f90", "modern.f90", "files.f90"):
        pytest.skip("MPI_Sizeof and == are in gfortran's modules, whose symbols a build with flang lacks")
    printed = run(ranks, "env", f"LD_LIBRARY_PATH={prefix}/lib", built(MPICH, name), tmp_path / "file")
    assert printed == "passed on Moor MPI\n" * ranks


def test_the_optimizer_keeps_no_buffer_in_a_register_across_a_wait(built, run):
    assert run(1, built("mpifort", "optimized.f90", "-O2")) == "passed on Moor MPI\n"


@pytest.fixture
def components(prefix):
    """Every flang that Moor accepts has a higher version."""
    if int(output(prefix / "bin/mpifort", "-dumpversion").split(".")[0]) < 12:
        pytest.skip("needs gfortran 12, or flang")


def test_components_are_used_in_place_and_c_may_tend_a_copied_section(components, built, run, tmp_path):
    assert run(2, built("mpifort", "components.f90", "-O2"), tmp_path / "file") == "passed on Moor MPI\n" * 2


def test_a_tool_in_fortran_can_wrap_a_call_that_takes_a_component(components, built, run, prefix, is_flang,
                                                                  tmp_path):
    tool = tmp_path / "tool.so"
    flags = ["-mmlir", "-allow-assumed-rank"] if is_flang else []
    output(prefix / "bin/mpifort", *flags, "-shared", "-fPIC", PROGRAMS / "wrapper.f90", "-o", tool)
    printed = run(2, "env", f"LD_PRELOAD={tool}", "ASAN_OPTIONS=verify_asan_link_order=0",
                  built("mpifort", "components.f90", "-O2"), tmp_path / "file")
    assert (printed.count("wrapped\n"), printed.count("passed on Moor MPI\n")) == (2 * 8, 2)


@pytest.fixture(scope="module")
def open_modules(prefix, run, tmp_path_factory):
    """Runs module_host.c, linked with `extras`. A step is one of its words, or how to compile a module."""
    folder = tmp_path_factory.mktemp("modules")

    @functools.cache
    def argument(step):
        if isinstance(step, str):
            return step
        wrapper, *flags = step
        module = folder / ("".join(step).replace("=", "") + ".so")
        compiler = [MPICH, "-DMPICH_4"] if wrapper == MPICH else [prefix / "bin" / wrapper]
        output(*compiler, "-w", "-shared", "-fPIC", *flags, PROGRAMS / "sentinels.F90",
               PROGRAMS / "check.f90", "-o", module, cwd=folder)
        return str(module)

    def launch(extras, *steps):
        host = folder / "host"
        output(prefix / "bin/mpicc", *SANITIZERS, PROGRAMS / "module_host.c", "-o", host, *extras)
        printed = run(1, "env", f"LD_LIBRARY_PATH={prefix}/lib", f"MODULE_HOST={host}", host,
                      *map(argument, steps))
        assert printed.split() == [argument(step) for step in steps if not isinstance(step, str)]

    return launch


# Unlike GNU ld, gold leaves a module its own copies of the common blocks.
GOLD = "-fuse-ld=gold"


def test_the_sentinels_work_in_each_module_with_a_scope_of_its_own(open_modules):
    open_modules([], ("mpifort", "-DOLDER", GOLD), "close", ("mpifort", "-DHEADER", GOLD), "close",
                 ("mpifort", "-DMODERN"), ("mpifort", "-DOLDER"), ("mpifort", "-DHEADER", GOLD))


@needs_mpich
def test_the_sentinels_work_in_modules_that_were_built_with_mpich(open_modules):
    open_modules([], ("mpifort", "-DMODERN"), (MPICH, "-DOLDER"), "close", (MPICH, "-DHEADER"),
                 (MPICH, "-DMODERN"))


@pytest.mark.skipif(bool(SANITIZERS), reason="the sanitizers refuse RTLD_DEEPBIND")
def test_the_sentinels_work_in_a_module_that_ignores_the_programs_own_copies(open_modules, prefix, tmp_path):
    output(prefix / "bin/mpifort", "-c", "-fPIE", PROGRAMS / "own_sentinels.f90", cwd=tmp_path)
    open_modules([tmp_path / "own_sentinels.o", "-lmpifort"], ("mpifort", "-DHEADER", GOLD), "deep",
                 ("mpifort", "-DOLDER"), ("mpifort", "-DMODERN"))


def test_a_preloaded_profiler_sees_each_call_once_and_none_of_the_bindings_own(built, run, prefix, tmp_path):
    profiler = tmp_path / "profiler.so"
    output(prefix / "bin/mpicc", "-shared", "-fPIC", PROGRAMS / "profiler.c", "-o", profiler)
    printed = run(1, "env", f"LD_PRELOAD={profiler}", "ASAN_OPTIONS=verify_asan_link_order=0",
                  built("mpifort", "profiled.f90"))
    assert printed == "barriers 2 sends 2 commits 0\n"


@needs_mpich
def test_the_library_has_every_symbol_that_a_program_can_import_from_mpichs(prefix, is_flang):
    theirs = exported(output(MPICH, "-print-file-name=libmpichfort.so.12").strip())
    from_gfortran = re.compile(r"p?mpi.*_|MPIR_F08_.*" + ("" if is_flang else "|__mpi_.*"))
    not_in_the_standard = re.compile(r"^p?mpix|mpirinitc|_delete_error_|^pmpi_.*_fn_|^__mpi_c_interface|"
                                     r"^__mpi_f08_types.*(c2f|f2c|assign)|^__mpi_.*stream")
    wanted = {name for name in theirs
              if from_gfortran.fullmatch(name) and not not_in_the_standard.search(name)}
    assert "mpi_send_f08ts_" in wanted
    assert sorted(wanted - exported(prefix / "lib/libmpichfort.so.12")) == []


@needs_mpich
def test_the_constants_have_mpichs_values(prefix, tmp_path):
    def values(*compiler):
        tree = output(*compiler, "-fsyntax-only", "-fdump-fortran-original", tmp_path / "empty.f")
        return dict(re.findall(r"symbol: '(mpi_\w+)'\s+type spec.*\s+attributes.*\s+value: (\S+)", tree))

    (tmp_path / "empty.f").write_text("      include 'mpif.h'\n      end\n")
    ours, theirs = values("gfortran", f"-I{prefix}/include"), values(MPICH)
    assert len(theirs) > 200
    # MPICH 4 has no MPI_INTEGER16.
    may_differ = {"mpi_version", "mpi_subversion", "mpi_integer16"}
    assert {name for name in theirs if ours.get(name) != theirs[name]} <= may_differ


def test_the_library_needs_no_fortran_runtime(prefix):
    needed = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", prefix / "lib/libmpifort.so.12"))
    assert "libmpi.so.12" in needed and not re.search("fortran|flang", " ".join(needed), re.IGNORECASE)


@pytest.mark.slow
@pytest.mark.parametrize("arguments, status, message", [
    (["FC=false"], 0, "the Fortran bindings are left out"),
    (["--disable-fortran"], 0, ""),
    (["--enable-fortran", "FC=false"], 1, "Install gfortran")])
def test_the_rest_is_configured_without_a_fortran_compiler(source, tmp_path, arguments, status, message):
    configure = subprocess.run([source / "configure", *arguments], cwd=tmp_path, capture_output=True,
                               text=True)
    assert configure.returncode == status and message in configure.stderr
    if status == 0:
        plan = output("make", "-n", "-k", "mpi/generated/stamp", "install-binSCRIPTS", cwd=tmp_path)
        assert "mpicc" in plan and "mpifort" not in plan
