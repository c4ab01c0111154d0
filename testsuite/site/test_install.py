"""What `make install` gives a site, and what `make uninstall` takes back."""

import os
import re
import shutil
import subprocess
import sys

import pytest

MODULES = "/usr/share/modules/init/bash"


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*")
                  if path.is_symlink() or not path.is_dir())


@pytest.fixture(scope="module")
def version(source):
    return re.search(r"AC_INIT\(\[Moor MPI\], \[(.*?)\]", (source / "configure.ac").read_text())[1]


def test_uninstall_leaves_no_file(build, tmp_path):
    alone = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    output("make", "-s", "-C", build, "install", f"DESTDIR={tmp_path}", env=alone)
    installed = files_in(tmp_path)
    assert any(name.endswith("/bin/mpiexec") for name in installed)
    assert [name for name in installed if name.endswith(".la")] == []
    output("make", "-s", "-C", build, "uninstall", f"DESTDIR={tmp_path}", env=alone)
    assert files_in(tmp_path) == []


def test_every_command_has_help_and_a_version(prefix, version):
    commands = [*(prefix / "bin").iterdir(), *(prefix / "libexec/moor-mpi").glob("moor-*")]
    assert len(commands) >= 6
    for command in commands:
        assert output(command, "--help").lower().startswith("usage: "), command
        assert output(command, "--version").splitlines()[-1].endswith(f"(Moor MPI) {version}"), command


def test_the_rpm_spec_is_for_this_version(source, version):
    assert f"\nVersion: {version}\n" in (source / "contrib/moor-mpi.spec").read_text()


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
@pytest.mark.parametrize("page, words", [
    ("man1/mpiexec.1", "-machinefile"), ("man1/mpicc.1", "-link-info"), ("man1/moorctl.1", "--rounds=N|all"),
    ("man8/spank_moor.8", "/lib/slurm/spank_moor.so")])
def test_a_manual_page_formats_without_a_warning(prefix, page, words):
    shown = subprocess.run(["groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=300n",
                            prefix / "share/man" / page], capture_output=True, text=True, check=True)
    assert shown.stderr == "" and words in shown.stdout and not re.search(r"@[A-Z]", shown.stdout)


def test_the_plugins_page_has_every_argument_and_option(source):
    page = (source / "doc/man/spank_moor.8.in").read_text().replace("\\-", "-")
    options = re.findall(r'add\("(.*?)"', (source / "plugins/spank/options.cpp").read_text())
    arguments = re.findall(r"^\| `([a-z]+=)", (source / "doc/admin/policy.md").read_text(), re.M)
    assert options and arguments and [word for word in options + arguments if word not in page] == []


def test_the_reference_of_settings_is_the_table(source, prefix):
    table = output(prefix / "bin/moorctl", "settings", "--json")
    page = (source / "doc/reference/settings.md").read_text()
    assert output(sys.executable, source / "doc/write-settings", input=table) == page
    declared = re.findall(r'"(MOOR_\w+)", Type::', (source / "src/util/settings.hpp").read_text())
    assert re.findall(r"^\| `(MOOR_\w+)`", page, re.M) == sorted(declared)


def test_moorctl_shows_a_setting_that_is_not_at_its_default(prefix):
    shown = output(prefix / "bin/moorctl", "settings", env={"MOOR_SHM": " off "}).splitlines()
    assert "MOOR_SHM=off  (the default is 'on')" in shown and "MOOR_LINK_TIMEOUT=20" in shown


@pytest.mark.skipif(not os.path.exists(MODULES), reason="needs environment-modules")
def test_the_module_puts_moor_first_and_takes_it_away_again(prefix):
    module = prefix / "share/moor-mpi/modulefile"
    script = f'. {MODULES}; module load "$0"; echo "$PATH $SLURM_MPI_TYPE"; module purge; echo "$PATH"'
    loaded, purged = output("bash", "-ec", script, module, env={"PATH": "/usr/bin:/bin"}).splitlines()
    assert loaded.endswith(":/usr/bin:/bin pmix") and str(prefix / "bin").endswith(loaded.split(":")[0])
    assert purged == "/usr/bin:/bin"


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_finds_moor_for_every_language(source, prefix, tmp_path):
    has_fortran = (prefix / "bin/mpifort").exists()
    environment = {**os.environ, "MPI_HOME": str(prefix)}
    output("cmake", "-S", source / "testsuite/site/cmake", "-B", tmp_path, f"-DWITH_FORTRAN={has_fortran}",
           env=environment)
    output("cmake", "--build", tmp_path, env=environment)
    for language in ["c", "cxx"] + ["fortran"] * has_fortran:
        shown = output(prefix / "bin/mpiexec", "-n", "2", tmp_path / f"hello_{language}", timeout=60)
        assert sorted(line[:16] for line in shown.splitlines()) == ["0 of 2: Moor MPI", "1 of 2: Moor MPI"]
    assert f"MPIEXEC_EXECUTABLE:FILEPATH={prefix}/bin/mpiexec\n" in (tmp_path / "CMakeCache.txt").read_text()
