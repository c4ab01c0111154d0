"""Holds our mpi.h against the packaged MPICH's, by compiling one program with each and comparing its output.

TEST_MPICH_INCLUDE names the include folder of another MPICH. With version 5 there are no exceptions.
"""

import os
import re
import shlex
import subprocess

import pytest

from headers import output, read_header

VERSIONS = {"MPI_VERSION", "MPI_SUBVERSION"}

# What MPICH 4.0 does not have yet, with the values of MPICH 5.0.
LATER_CONSTANTS = {
    "MPI_BUFFER_AUTOMATIC": -2, "MPI_COMBINER_VALUE_INDEX": 20, "MPI_COMM_TYPE_RESOURCE_GUIDED": 4,
    "MPI_COMPLEX4": 0x4C00042E, "MPI_ERR_ABI": 81, "MPI_ERR_ERRHANDLER": 80, "MPI_INTEGER16": 0x4C001032,
    "MPI_LOGICAL1": 0x4C000147, "MPI_LOGICAL2": 0x4C000248, "MPI_LOGICAL4": 0x4C000449,
    "MPI_LOGICAL8": 0x4C00084A, "MPI_LOGICAL16": 0x4C00104B, "MPI_REAL2": 0x4C000226,
    "MPI_T_BIND_MPI_SESSION": 9711, "MPI_T_ERR_NOT_ACCESSIBLE": 79,
}
LATER_FUNCTIONS = re.compile(
    r"P?MPI_(Buffer_i?flush|(Comm|Session)_\w+_buffer(_c)?|Get_hw_resource_info|Remove_error_\w+|"
    r"Request_get_status_\w+|Status_[gs]et_(source|tag|error)|Status_set_elements_c|Type_get_value_index|"
    r"Abi_\w+|\w+_(to|from)int)")

# MPICH 4.0 or 4.2 declares these without a const that the standard has, and gives this constant as an int.
LATER_CORRECTED = re.compile(r"P?MPI_(Pready_list|Psend_init|Request_get_status_(all|any|some)|"
                             r"Status_get_(source|tag|error)|DISPLACEMENT_CURRENT)")


@pytest.fixture(scope="module")
def ours(prefix, tmp_path_factory):
    return read_header([f"-I{prefix}/include"], tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    if folder := os.environ.get("TEST_MPICH_INCLUDE"):
        flags = [f"-I{folder}"]
    elif subprocess.run(["pkg-config", "--exists", "mpich"]).returncode == 0:
        flags = shlex.split(output("pkg-config", "--cflags-only-I", "mpich"))
    else:
        pytest.skip("needs MPICH's header, from libmpich-dev")
    return read_header(flags, tmp_path_factory.mktemp("theirs"))


@pytest.fixture(scope="module")
def is_older(theirs):
    return theirs.constants["MPI_VERSION"][1] < 5


def test_the_two_headers_have_the_same_constants_with_the_same_types_and_values(ours, theirs, is_older):
    expected = {**theirs.constants, **{name: ours.constants[name] for name in VERSIONS}}
    for name, (type_name, _) in ours.constants.items():
        if is_older and name in LATER_CONSTANTS:
            expected[name] = (type_name, LATER_CONSTANTS[name])
        elif is_older and LATER_CORRECTED.fullmatch(name):
            expected[name] = (type_name, theirs.constants[name][1])
    assert len(expected) > 350
    assert ours.constants == expected


def test_the_two_headers_have_the_same_types_layouts_and_data_symbols(ours, theirs):
    assert {"MPI_Comm", "MPI_Status", "MPI_User_function", "MPI_T_enum"} <= ours.types.keys()
    assert ours.types == theirs.types
    assert "MPI_Status.count_lo" in ours.layouts
    assert ours.layouts == theirs.layouts
    assert "MPI_UNWEIGHTED" in ours.variables
    assert ours.variables == theirs.variables


def test_every_function_of_ours_has_the_type_that_it_has_in_mpich(ours, theirs, is_older):
    def is_comparable(name):
        is_only_a_cast = name in theirs.casts and name not in theirs.functions
        is_later = LATER_FUNCTIONS.fullmatch(name) and name not in theirs.functions
        return not is_only_a_cast and not (is_older and (is_later or LATER_CORRECTED.fullmatch(name)))

    compared = {name: facts for name, facts in ours.functions.items() if is_comparable(name)}
    assert {"MPI_Send", "PMPI_Send_c"} <= compared.keys()
    assert compared == {name: theirs.functions.get(name) for name in compared}
