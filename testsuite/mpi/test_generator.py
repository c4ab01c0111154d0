"""The generator, on small tables of its own."""

import re
import subprocess
import sys

import pytest


@pytest.fixture
def generate(source, tmp_path):
    def run(**chapters):
        for name, text in chapters.items():
            (tmp_path / f"{name}.api").write_text(text)
        tables = [tmp_path / f"{name}.api" for name in chapters]
        return subprocess.run([sys.executable, "-B", source / "mpi/api/generate.py", "--version=1.2",
                               f"--output={tmp_path}/out", *tables], stderr=subprocess.PIPE, text=True)

    return run


def test_a_collective_row_gives_six_functions_and_one_body(generate, tmp_path):
    assert generate(one="MPI_Mix(n: count,  # of things\n    comm: comm) large collective\n").returncode == 0
    assert re.findall(r"^int (MPI_.*);", (tmp_path / "out/include/mpi.h").read_text(), re.M) == [
        "MPI_Mix(int n, MPI_Comm comm)",
        "MPI_Mix_c(MPI_Count n, MPI_Comm comm)",
        "MPI_Imix(int n, MPI_Comm comm, MPI_Request* request)",
        "MPI_Imix_c(MPI_Count n, MPI_Comm comm, MPI_Request* request)",
        "MPI_Mix_init(int n, MPI_Comm comm, MPI_Info info, MPI_Request* request)",
        "MPI_Mix_init_c(MPI_Count n, MPI_Comm comm, MPI_Info info, MPI_Request* request)",
    ]
    assert re.findall(r"^void .*", (tmp_path / "out/one.hpp").read_text(), re.M) == [
        "void mix(Count n, Communicator& comm, const CallMode& call_mode);"]


def test_a_new_row_rewrites_only_its_chapter_and_the_public_header(generate, tmp_path):
    def times():
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.*")}

    generate(one="MPI_One()", two="MPI_Two()")
    before = times()
    generate(one="MPI_One()", two="MPI_Two()\nMPI_Three()")
    assert {name for name, time in times().items() if time != before[name]} == {"two.hpp", "two.cpp", "mpi.h"}


@pytest.mark.parametrize("row, message", [
    ("MPI_Two(n: cuont)", "one.api:3: kinds.py has no kind 'cuont'"),
    ("MPI_Two(n count)", "one.api:3: 'n count' is not of the form"),
    ("MPI_Two(n: counts(length))", "one.api:3: there is no parameter 'length'"),
    ("MPI_Two(n: value)", "one.api:3: 'value' takes a type in angle brackets"),
    ("MPI_Two() lagre", "one.api:3: 'lagre' is none of"),
    ("MPI_Two(", "one.api:3: a row is of the form"),
    ("MPI_One()", "2 rows give MPI_One"),
])
def test_a_bad_row_stops_the_build_and_says_where(generate, row, message):
    result = generate(one=f"MPI_One()\n\n{row}\n")
    assert result.returncode == 1 and message in result.stderr
