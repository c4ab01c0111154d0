"""The folder tree is the architecture: each component includes only those that are listed for it."""

import graphlib
import re

import pytest

# Every component may also use util and os, except those two and the Fortran bindings.
BASE = "util os"
ALLOWED = {
    "util": "",
    "os": "util",
    # The control plane.
    "slurm": BASE,
    "plan": BASE,
    "planner": f"{BASE} plan",
    "survey": f"{BASE} plan planner",
    "rpc": f"{BASE} slurm plan",
    "diagnose": f"{BASE} plan planner rpc",
    "history": f"{BASE} slurm diagnose",
    "client": f"{BASE} slurm plan rpc",
    "prober": f"{BASE} plan survey rpc link",
    "hub": f"{BASE} slurm plan planner rpc diagnose history",
    "agent": f"{BASE} slurm plan planner survey rpc link prober",
    "hosts": f"{BASE} slurm plan rpc",
    "mpiexec": f"{BASE} slurm plan rpc hub hosts",
    # The data path.
    "memory": BASE,
    "link": f"{BASE} plan",
    "channel": f"{BASE} link",
    "datatype": f"{BASE} memory",
    "engine": f"{BASE} memory link channel datatype",
    "comm": f"{BASE} datatype engine",
    "coll": f"{BASE} memory datatype engine comm",
    "partitioned": f"{BASE} datatype engine comm",
    "rma": f"{BASE} memory datatype engine comm coll",
    "io": f"{BASE} datatype engine comm coll",
    # What joins the two.
    "runtime": f"{BASE} plan rpc client link channel engine comm",
    "dpm": f"{BASE} slurm plan rpc client hosts link channel datatype engine comm coll runtime",
    "doctor": f"{BASE} slurm plan planner survey rpc diagnose client prober agent link datatype engine comm"
              " rma runtime",
    # What is installed.
    "cmd": f"{BASE} slurm plan planner survey rpc diagnose history prober hub agent hosts mpiexec doctor",
    "plugins": f"{BASE} slurm plan rpc",
    "mpi/generated": "",
    "mpi/abi": f"{BASE} datatype memory engine mpi/generated mpi/object mpi/call",
    "mpi/object": f"{BASE} plan rpc memory datatype engine comm coll rma io runtime mpi/generated mpi/abi",
    "mpi/call": f"{BASE} plan memory rpc client hosts datatype engine comm coll partitioned rma io runtime"
                " dpm mpi/generated mpi/abi mpi/object",
    "mpi/fortran": "mpi/generated mpi/abi",
}
INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)


def folder_of(source, component):
    return source / component if component.startswith(("mpi/", "plugins")) else source / "src" / component


def component_of(header):
    if header == "mpi.h":
        return "mpi/generated"
    parts = header.removeprefix("src/").split("/")
    return "/".join(parts[:2]) if parts[0] == "mpi" else parts[0]


def includes(folder, source):
    """Each include of one of Moor's own headers, as (file, header)."""
    for path in sorted(folder.rglob("*.[ch]pp")):
        for header in INCLUDE.findall(path.read_text()):
            own = (source / "src" / header).is_file() or header.startswith(("mpi/", "plugins/", "src/"))
            if own or header == "mpi.h" or header.startswith(("testsuite/", "..")):
                yield path.relative_to(source), header


def test_every_folder_with_code_is_a_component(source):
    folders = {path.parent.name for path in source.glob("src/*/*.[ch]pp")}
    folders |= {f"mpi/{path.parent.name}" for path in source.glob("mpi/*/*.[ch]pp")}
    assert folders | {"plugins", "mpi/generated"} == set(ALLOWED)


def test_the_components_of_src_do_not_depend_on_each_other_in_a_circle():
    graph = {name: allowed.split() for name, allowed in ALLOWED.items() if not name.startswith("mpi/")}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.parametrize("component", sorted(set(ALLOWED) - {"mpi/generated"}))
def test_a_component_includes_only_those_that_it_may_use(source, component):
    allowed = {component, *ALLOWED[component].split()}
    assert [f"{path}: {header}" for path, header in includes(folder_of(source, component), source)
            if component_of(header) not in allowed] == []


def test_the_build_lists_every_source_and_header_so_that_the_tarball_has_them(source):
    folders = [source / name for name in ("src", "mpi", "plugins", "testsuite/unit", "testsuite/fuzz")]
    listed = {word for folder in (*folders, source / "testsuite") for path in folder.rglob("local.mk")
              for word in path.read_text().split()}
    files = {str(path.relative_to(source)) for folder in folders for path in folder.rglob("*.[ch]pp")}
    generated = {name for name in files if name.startswith("mpi/generated/")}  # by a build inside the tree
    assert files - generated - listed == set()
