"""Turns the tables into the three Fortran bindings. The build runs it; its output is not kept."""

import argparse
import sys
from pathlib import Path

import fortran_constants
import fortran_interfaces
import fortran_library
from fortran_arguments import procedures
from fortran_compilers import FAMILIES, Compiler
from generate import API, write_if_changed
from tables import TableError, read_chapter, read_constants


def sources(tables: list[Path], compiler: Compiler) -> dict[str, str]:
    functions = [function for path in tables for function in read_chapter(path).functions]
    constants = read_constants(API / "constants.api")
    older, f08 = procedures(functions, is_f08=False), procedures(functions, is_f08=True)
    return {
        "entry_points.cpp": fortran_library.entry_points(older + f08),
        "mpif.h": fortran_constants.header(constants),
        "base.f90": fortran_constants.base_modules(constants, compiler),
        "mpi.f90": fortran_interfaces.mpi_module(older, constants, compiler),
        "mpi_f08.f90": fortran_interfaces.f08_module(f08, compiler),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", required=True, type=Path, help="the folder to write to")
    parser.add_argument("--compiler", required=True, choices=FAMILIES, help="what will compile the modules")
    parser.add_argument("--version", required=True, help="that compiler's version")
    parser.add_argument("tables", nargs="+", type=Path, help="the chapters' function tables")
    options = parser.parse_args()
    compiler = Compiler(options.compiler, int(options.version.split(".")[0]))
    try:
        for name, text in sources(options.tables, compiler).items():
            write_if_changed(options.output / name, text)
    except (TableError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
