"""The manual's commands and the example scripts, run as they are written."""

import re
import shutil
from pathlib import Path

import pytest

from lab import eventually
from sshd import start_sshd

SOURCE = Path(__file__).resolve().parents[2]
PI = "pi is about 3.1415926536"

# Lines that build, install or test Moor, which contrib/test runs, or that need the machine's own services.
NOT_FOR_A_USERS_SHELL = re.compile(r"(\w+=\S+ )*(contrib/|make |autoreconf |pytest |apt |rpmbuild |"
                                   r"journalctl |mkdir -p build/|cp .* /etc/)")


def examples():
    for page in [SOURCE / "README.md", *sorted((SOURCE / "doc").rglob("*.md"))]:
        for number, block in enumerate(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)):
            lines = [line for line in block.splitlines() if line and not NOT_FOR_A_USERS_SHELL.match(line)]
            if lines:
                yield pytest.param("\n".join(lines), id=f"{page.stem}-{number}")


@pytest.fixture(scope="module")
def site(open_lab, installation):
    """A lab with sshd, whose user has every file that the manual mentions."""
    if not (shutil.which("mpicc.mpich") and (installation / "bin/mpifort").exists()):
        pytest.skip("needs gfortran and Debian's libmpich-dev")
    lab = open_lab(nodes=2)
    try:
        start_sshd(lab)
        shutil.copytree(installation / "share/doc/moor-mpi/examples", lab.work / "examples")
        shutil.copy(SOURCE / "testsuite/site/cmake/hello.f90", lab.work / "solver.f90")
        shutil.copy(SOURCE / "testsuite/mpi/programs/hello.c", lab.work / "program.cpp")
        preparation = lab.run("bash", "-ec", f"""
            cp examples/* .; cp pi.c program.c; printf 'n1\\nn2\\n' >hosts; mkdir run
            {installation}/bin/mpicc pi.c -o program; mpicc.mpich pi.c -o built_with_mpich
            cp program ocean; cp program run/atmosphere""")
        assert preparation.returncode == 0, preparation.stderr
        yield lab
    finally:
        lab.close()


@pytest.fixture
def environment(installation):
    return {"PATH": f"{installation}/bin:/usr/bin:/bin", "PREFIX": str(installation), "LD_LIBRARY_PATH": "",
            "PKG_CONFIG_PATH": f"{installation}/lib/pkgconfig"}


@pytest.mark.parametrize("script", examples())
def test_an_example_of_the_manual_succeeds(site, installation, environment, script):
    script = script.replace("/opt/moor", str(installation))
    shell = ["sh", "-c"] if script.startswith("#!/bin/sh") else ["bash", "-o", "pipefail", "-ec"]
    job = site.run(*shell, script, node="n1", timeout=120, **environment)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count(PI) == len(re.findall(r"\./(program|ocean|built_with_mpich)\b", script))
    site.check_tidy()


@pytest.mark.parametrize("command", ["pi.sbatch", "hybrid.sbatch ./program",
                                     "mpich-binary.sbatch ./built_with_mpich"])
def test_an_example_script_computes_pi_on_the_fabric(site, environment, command):
    site.skip_if_slurm_cannot_run((site.work / command.split()[0]).read_text())
    job = site.run("sbatch", "--parsable", *command.split(), **environment).stdout.strip()
    assert eventually(lambda: not site.run("squeue", "-h", "-j", job).stdout, 60)
    shown = (site.work / f"slurm-{job}.out").read_text()
    assert PI in shown and len(re.findall(r"^ +\d +n\d +ib0 ", shown, re.M)) == 4, shown
