"""Turns the tables of functions and constants into sources. The build runs it; its output is not kept."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import c_binding
from tables import Constant, Function, TableError, read_chapter, read_constants

API = Path(__file__).resolve().parent


def write_if_changed(path: Path, text: str) -> None:
    """A file that keeps its time is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def headers(abi: str, functions: list[Function], version: str) -> dict[str, str]:
    constants = [Constant("MOOR_MPI", "int", "1", ""),
                 Constant("MOOR_MPI_VERSION", "int", f'"{version}"', ""),
                 *read_constants(API / "constants.api", abi)]
    types = "\n".join((API / path).read_text(encoding="utf-8")
                      for path in (f"../abi/{abi}/types.h", "callbacks.h"))
    declared = [each for each in functions if c_binding.is_declared(each, abi)]
    return {
        "include/mpi.h": c_binding.header("MPI_INCLUDED", types, constants, declared),
        # The library sees no prototypes, so it cannot call MPI_*, and a new row does not rebuild it all.
        "constants.h": c_binding.header("MOOR_MPI_CONSTANTS", c_binding.library_types(types), constants, []),
    }


def sources(tables: list[Path], version: str) -> dict[str, str]:
    chapters = [read_chapter(path) for path in tables]
    functions = [function for chapter in chapters for function in chapter.functions]
    for name, rows in Counter(function.name for function in functions).items():
        if rows > 1:
            raise TableError(f"{rows} rows give {name}")

    files = {"error_classes.inc": c_binding.error_classes(read_constants(API / "constants.api"))}
    for abi, folder in (("mpich", ""), ("standard", "standard/")):
        files |= {folder + name: text for name, text in headers(abi, functions, version).items()}
    for chapter in chapters:
        files[f"{chapter.name}.hpp"] = c_binding.body_declarations(chapter)
        files[f"{chapter.name}.cpp"] = c_binding.entry_points(chapter)
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", required=True, help="the release, for MOOR_MPI_VERSION")
    parser.add_argument("--output", required=True, type=Path, help="the folder to write to")
    parser.add_argument("tables", nargs="+", type=Path, help="the chapters' function tables")
    options = parser.parse_args()
    try:
        for name, text in sources(options.tables, options.version).items():
            write_if_changed(options.output / name, text)
    except (TableError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
