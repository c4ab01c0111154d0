"""Writes Fortran's constants and types: mpif.h, and the modules that have code or data in libmpifort.

Programs that were compiled with MPICH import those modules' symbols, so their names are MPICH's.
"""

import re

from fortran_arguments import HANDLES
from fortran_compilers import Compiler
from tables import Constant

NOTICE = "! Generated from mpi/api. Edit the tables there, not this file."

KINDS = {"MPI_INTEGER_KIND": 4, "MPI_ADDRESS_KIND": 8, "MPI_COUNT_KIND": 8, "MPI_OFFSET_KIND": 8}
PREDEFINED_KEYS = re.compile(r"MPI_(TAG_UB|HOST|IO|WTIME_IS_GLOBAL|UNIVERSE_SIZE|LASTUSEDCODE|APPNUM"
                             r"|WIN_(BASE|SIZE|DISP_UNIT|CREATE_FLAVOR|MODEL))")

# mpi/fortran/arguments.hpp has the same layouts.
COMMON_BLOCKS = {
    "MPIPRIV1": ("INTEGER", ["MPI_BOTTOM", "MPI_IN_PLACE", "MPI_STATUS_IGNORE(MPI_STATUS_SIZE)"]),
    "MPIPRIV2": ("INTEGER", ["MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)", "MPI_ERRCODES_IGNORE(1)"]),
    "MPIPRIVC": ("CHARACTER", ["MPI_ARGVS_NULL(1,1)", "MPI_ARGV_NULL(1)"]),
    "MPIFCMB5": ("INTEGER", ["MPI_UNWEIGHTED(1)"]),
    "MPIFCMB9": ("INTEGER", ["MPI_WEIGHTS_EMPTY(1)"]),
    "MPIFCMBA": ("INTEGER", ["MPI_BUFFER_AUTOMATIC(1)"]),
}

PREDEFINED_CALLBACKS = {
    **{f"MPI_{owner.upper()}_{name}_FN": f"MPI_{owner}_{purpose}_attr_function"
       for owner in ("Comm", "Type", "Win")
       for name, purpose in (("NULL_COPY", "copy"), ("DUP", "copy"), ("NULL_DELETE", "delete"))},
    "MPI_CONVERSION_FN_NULL": "MPI_Datarep_conversion_function",
}

# The specific procedures of MPI_Sizeof: each one's type, and its size.
SIZES = {"character": ("character(len=*)", 1), "logical": ("logical", 4),
         **{f"xint{8 * size}": (f"integer({size})", size) for size in (1, 2, 4, 8)},
         **{f"xreal{8 * size}": (f"real({size})", size) for size in (4, 8, 16)},
         **{f"xcomplex{8 * size}": (f"complex({size})", 2 * size) for size in (4, 8, 16)}}
# Their sizes under the names in the `use mpi` of MPICH 4 and 5.
OLDER_SIZES = {"ch": 1, "l": 4, "i": 4, "r": 4, "d": 8, "cx": 8, "ch1": 1, "l4": 4, "i1": 1, "i2": 2, "i4": 4,
               "i8": 8, "r4": 4, "r8": 8, "cx8": 8, "cx16": 16}

# With any compiler, these have the symbols that gfortran gives to MPICH's.
LINK_CONSTANTS = """
module mpi_f08_link_constants
use mpi_f08_types, only: MPI_Status, c_int
implicit none
integer(c_int), bind(C, name="MPIR_F08_MPI_BOTTOM"), target :: MPI_BOTTOM
integer(c_int), bind(C, name="MPIR_F08_MPI_IN_PLACE"), target :: MPI_IN_PLACE
type(MPI_Status), bind(C, name="MPIR_F08_MPI_STATUS_IGNORE_OBJ"), target :: MPI_STATUS_IGNORE
type(MPI_Status), bind(C, name="MPIR_F08_MPI_STATUSES_IGNORE_OBJ"), target :: MPI_STATUSES_IGNORE(1)
integer(c_int), bind(C, name="{prefix}mpi_errcodes_ignore"), target :: MPI_ERRCODES_IGNORE(1)
integer(c_int), bind(C, name="{prefix}mpi_unweighted"), target :: MPI_UNWEIGHTED(1)
integer(c_int), bind(C, name="{prefix}mpi_weights_empty"), target :: MPI_WEIGHTS_EMPTY(1)
integer(c_int), bind(C, name="{prefix}mpi_buffer_automatic"), target :: MPI_BUFFER_AUTOMATIC
character, bind(C, name="{prefix}mpi_argv_null"), target :: MPI_ARGV_NULL(1)
character, bind(C, name="{prefix}mpi_argvs_null"), target :: MPI_ARGVS_NULL(1, 1)
end module
""".format(prefix="__mpi_f08_link_constants_MOD_")


def in_fortran(constant: Constant) -> tuple[str, int]:
    """Strings have no terminator, arrays start at 1, and MPICH gives predefined keys numbers of their own."""
    name, value = constant.name, int(constant.value, 0)
    value -= 2**32 if value >= 2**31 else 0
    if name.startswith("MPI_F_"):
        return name.replace("_F_", "_"), value if name.endswith("SIZE") else value + 1
    if name.startswith("MPI_MAX_"):
        return name, value - 1
    return name, value + 1 if PREDEFINED_KEYS.fullmatch(name) else value


def parameters(constants: list[Constant], is_f08: bool) -> list[str]:
    """In statements that suit both source forms, once they are indented."""
    rows = [("INTEGER", name, str(kind)) for name, kind in KINDS.items()]
    rows += [("LOGICAL", name, ".TRUE." if is_f08 else ".FALSE.")
             for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING")]
    for constant in constants:
        is_handle = constant.type.removeprefix("MPI_") in HANDLES
        is_number = constant.type in ("int", "error class", "MPI_Offset")
        if (is_handle or is_number) and not constant.name.startswith(("MPI_T_", "MPIX_")):
            name, value = in_fortran(constant)
            if is_handle and is_f08:
                rows.append((f"TYPE({constant.type})", name, f"{constant.type}({value})"))
            else:
                wide = "(KIND=MPI_OFFSET_KIND)" if constant.type == "MPI_Offset" else ""
                rows.append(("INTEGER" + wide, name, str(value)))
    return [line for kind, name, value in rows for line in (f"{kind} {name}", f"PARAMETER ({name}={value})")]


def older_declarations(constants: list[Constant]) -> list[str]:
    """What mpif.h and `use mpi` share."""
    lines = parameters(constants, is_f08=False)
    for block, (kind, variables) in COMMON_BLOCKS.items():
        lines += [f"{kind} {each}" for each in variables]
        names = ", ".join(each.split("(")[0] for each in variables)
        lines += [f"COMMON /{block}/ {names}", f"SAVE /{block}/"]
    callbacks = [*PREDEFINED_CALLBACKS, "MPI_NULL_COPY_FN", "MPI_DUP_FN", "MPI_NULL_DELETE_FN"]
    return lines + [f"EXTERNAL {each}" for each in callbacks]


def header(constants: list[Constant]) -> str:
    lines = older_declarations(constants)
    for kind, names in (("REAL(KIND=8)", ("WTIME", "WTICK")),
                        ("INTEGER(KIND=MPI_ADDRESS_KIND)", ("AINT_ADD", "AINT_DIFF"))):
        for name in names:
            lines += [f"{statement} MPI_{name}, PMPI_{name}" for statement in (kind, "EXTERNAL")]
    return NOTICE + "\n" + "".join(f"      {line}\n" for line in lines)


def module(name: str, declarations: list[str], procedures: list[str]) -> str:
    return "\n".join([f"module {name}", *declarations, *["contains"] * bool(procedures), *procedures,
                      "end module\n"])


def types() -> list[str]:
    status = "count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR"
    fields = {**dict.fromkeys(HANDLES, "MPI_VAL"), "Status": status}
    return ["use, intrinsic :: iso_c_binding, only: c_int", "implicit none",
            *(f"type, bind(C) :: MPI_{name}\ninteger(c_int) :: {each}\nend type"
              for name, each in fields.items())]


def comparison(name: str, operator: str, left: str, right: str) -> str:
    """Each side is a type of handle, or empty for an INTEGER."""
    sides = {"a": left, "b": right}
    return "\n".join([
        f"elemental logical function {name}(a, b)",
        *(f"{f'type(MPI_{kind})' if kind else 'integer'}, intent(in) :: {each}"
          for each, kind in sides.items()),
        f"{name} = " + f" {operator} ".join(each + "%MPI_VAL" * bool(kind) for each, kind in sides.items()),
        "end function",
    ])


def sizeof(name: str, declaration: str, size: int) -> str:
    return "\n".join([f"subroutine {name}(x, size, ierror)", declaration, "integer, intent(out) :: size",
                      "integer, optional, intent(out) :: ierror", f"size = {size}",
                      "if (present(ierror)) ierror = 0", "end subroutine"])


def types_module(compiler: Compiler) -> str:
    sizes = {f"MPI_Sizeof_{name}": sizeof(f"MPI_Sizeof_{name}", compiler.any_rank(kind, "x"), size)
             for name, (kind, size) in SIZES.items()}
    generics = {"MPI_Sizeof": sizes, "PMPI_Sizeof": sizes}
    for operator, word in (("==", "eq"), ("/=", "neq")):
        generics[f"operator({operator})"] = {
            name: comparison(name, operator, left, right) for kind in HANDLES
            for name, left, right in ((f"MPI_{kind}_{word}", kind, kind),
                                      (f"MPI_{kind}_f08_{word}_f", kind, ""),
                                      (f"MPI_{kind}_f_{word}_f08", "", kind))}
    interfaces = [f"interface {generic}\nmodule procedure {', '.join(specifics)}\nend interface"
                  for generic, specifics in generics.items()]
    procedures = {name: text for specifics in generics.values() for name, text in specifics.items()}
    return module("mpi_f08_types", types() + interfaces, list(procedures.values()))


def base_modules(constants: list[Constant], compiler: Compiler) -> str:
    return "\n".join([
        NOTICE,
        types_module(compiler),
        module("mpi_f08_compile_constants",
               ["use mpi_f08_types", "implicit none", *parameters(constants, is_f08=True)], []),
        LINK_CONSTANTS,
        "! These two serve only programs that were compiled with MPICH's `use mpi`.",
        module("mpi_constants", types(), [comparison(kind + word, operator, kind, kind) for kind in HANDLES
                                          for operator, word in (("==", "eq"), ("/=", "neq"))]),
        module("mpi_sizeofs", [], [sizeof(f"MPI_Sizeof_{name}{rank}", "type(*) :: x", size)
                                   for name, size in OLDER_SIZES.items() for rank in ("", "v")]),
    ])
