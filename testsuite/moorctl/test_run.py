"""moorctl run, on binaries from other libraries' compiler wrappers."""

import os
import shutil
import subprocess

import pytest

ENVIRONMENT = {name: value for name, value in os.environ.items()
               if not name.startswith(("MOOR_", "FI_", "SLURM_", "PMI", "LD_"))}


@pytest.fixture(scope="module")
def run(prefix):
    def run_program(*words, ranks=None, installation=prefix, **variables):
        launch = [installation / "bin/mpiexec", "-n", str(ranks)] if ranks else []
        return subprocess.run([*launch, installation / "bin/moorctl", "run", *words], capture_output=True,
                              env={**ENVIRONMENT, **variables}, stdin=subprocess.DEVNULL, text=True,
                              timeout=120)

    return run_program


@pytest.fixture(scope="module")
def hello_from(source, tmp_path_factory):
    def compile_hello(wrapper, *flags):
        if not shutil.which(wrapper):
            pytest.skip(f"needs {wrapper}")
        binary = tmp_path_factory.mktemp("hello") / "a hello; $0"
        subprocess.run([wrapper, source / "testsuite/mpi/programs/hello.c", "-o", binary, *flags], check=True)
        return binary

    return compile_hello


@pytest.fixture(scope="module")
def with_mpich_rpath(hello_from):
    """Its run path is of the old kind, which outranks LD_LIBRARY_PATH."""
    library = subprocess.check_output(["cc", "-print-file-name=libmpich.so.12"], text=True).strip()
    return hello_from("mpicc.mpich", f"-Wl,--disable-new-dtags,-rpath,{os.path.dirname(library)}")


def greetings(job):
    assert (job.returncode, job.stderr) == (0, "")
    return sorted(line[:16] for line in job.stdout.splitlines())


def test_a_binary_for_mpich_runs_on_moor_whatever_its_run_path_says(prefix, run, with_mpich_rpath):
    loaded = subprocess.check_output(["ldd", with_mpich_rpath], text=True,
                                     env={**ENVIRONMENT, "LD_LIBRARY_PATH": str(prefix / "lib")})
    assert "libmpich" in loaded and str(prefix) not in loaded
    assert greetings(run(with_mpich_rpath, ranks=2)) == ["0 of 2: Moor MPI", "1 of 2: Moor MPI"]


def test_so_does_one_that_a_script_starts(run, with_mpich_rpath):
    job = run("sh", "-c", '"$0" && exit 7', with_mpich_rpath)
    assert (job.returncode, job.stdout[:16]) == (7, "0 of 1: Moor MPI")


def test_a_binary_for_open_mpi_is_refused_with_the_advice_to_recompile(run, hello_from):
    binary = hello_from("mpicc.openmpi")
    for job in (run(binary), run(binary.name, PATH=f"{binary.parent}:{os.defpath}")):
        assert (job.returncode, job.stdout) == (2, "")
        assert "was built for Open MPI" in job.stderr and "try: recompile" in job.stderr


def test_the_users_libraries_and_the_programs_own_options_are_kept(prefix, run):
    job = run("printenv", "--null", "LD_PRELOAD", "LD_LIBRARY_PATH", LD_PRELOAD="libm.so.6",
              LD_LIBRARY_PATH="/mine")
    preloads, folders, _ = job.stdout.split("\0")
    assert preloads.split(":")[:2] == ["libm.so.6", f"{prefix}/lib/libmpi.so.12"]
    assert folders == f"{prefix}/lib:/mine"


def test_a_library_that_the_installation_lacks_is_named(prefix, run, tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(prefix / "bin/moorctl", tmp_path / "bin")
    job = run("--abi= Standard", "true", installation=tmp_path)
    assert job.returncode == 2 and "true needs libmpi_abi.so.1" in job.stderr


@pytest.mark.parametrize("words, message", [
    ([], "moorctl run needs a program"),
    (["./nothing"], "cannot run ./nothing: No such file"),
    (["--abi=openmpi", "true"], "try: --abi=mpich or --abi=standard"),
    (["--api=mpich", "true"], "try: --abi"),
])
def test_a_mistake_is_explained(run, words, message):
    job = run(*words)
    assert job.returncode == 2 and message in job.stderr
