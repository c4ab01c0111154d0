"""Build systems find Moor's wrappers for every language, with other MPIs further down the path."""

import os
import shutil
import subprocess

import pytest

# The first names that autoconf's macros try, and all of Meson's.
NAMES = {"mpicc": "C", "mpic++": "C++", "mpicxx": "C++", "mpiCC": "C++",
         "mpifort": "Fortran", "mpif95": "Fortran", "mpif90": "Fortran", "mpif77": "Fortran"}


@pytest.mark.parametrize("name, language", NAMES.items())
def test_each_usual_name_is_the_wrapper_for_its_language(prefix, name, language):
    if language == "Fortran" and not (prefix / "bin/mpifort").exists():
        pytest.skip("this build leaves out Fortran")
    usage = subprocess.check_output([prefix / "bin" / name, "--help"], text=True)
    assert f"links {language} programs with Moor MPI" in usage


@pytest.mark.skipif(not shutil.which("meson"), reason="needs meson")
def test_meson_builds_c_and_cxx_with_moor(source, prefix, tmp_path):
    for suffix in ["c", "cpp"]:
        shutil.copy(source / "testsuite/mpi/programs/hello.c", tmp_path / f"hello.{suffix}")
    (tmp_path / "meson.build").write_text("""
        project('hello', 'c', 'cpp')
        foreach language : ['c', 'cpp']
            mpi = dependency('mpi', language: language, method: 'config-tool')
            executable(language, 'hello.' + language, dependencies: mpi)
        endforeach
        """)
    environment = {**os.environ, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    subprocess.run(["meson", "setup", "made"], cwd=tmp_path, env=environment, check=True)
    subprocess.run(["meson", "compile", "-C", "made"], cwd=tmp_path, env=environment, check=True)
    for language in ["c", "cpp"]:
        assert f"{prefix.resolve()}/lib/libmpi.so.12" in subprocess.check_output(
            ["ldd", tmp_path / "made" / language], text=True)
