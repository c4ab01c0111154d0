"""Reads the facts out of any mpi.h, by compiling a program that prints them."""

import re
import subprocess
from dataclasses import dataclass

NOT_OF_THE_STANDARD = re.compile(r"MPI_(INCLUDED|H_ABI|\w+_H_INCLUDED|FILE_DEFINED|AINT_FMT_\w+)")

PROGRAM = r"""
#include <mpi.h>
#include <cxxabi.h>
#include <cstddef>
#include <cstdio>
#include <type_traits>
#include <typeinfo>
int MPIR_Dup_fn(MPI_Comm, int, void*, void*, void*, int*) { return 0; }
template <class T> void tell(const char* kind, const char* name, long long value = 0) {
    const char* type = abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr);
    printf("%s;%s;%s;%lld\n", kind, name, type, value == (long long)MPIR_Dup_fn ? 1 : value);
}
template <class T> using Plain = std::conditional_t<std::is_enum_v<T>, int, std::decay_t<T>>;
#define CONSTANT(x) tell<Plain<decltype(x)>>("constants", #x, (long long)(x));
#define TYPE(x) tell<x>("types", #x);
#define SYMBOL(kind, x) tell<decltype(x)>(#kind, #x);
#define SIZE(x) tell<x>("layouts", #x, sizeof(x));
#define FIELD(x, field) tell<decltype(x::field)>("layouts", #x "." #field, offsetof(x, field));
"""


@dataclass
class Header:
    """Each maps a name to its type and its value."""

    constants: dict
    types: dict
    variables: dict
    functions: dict
    layouts: dict
    casts: set


def output(*command, text=""):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def statements(macros, text):
    enums = [body for body in re.findall(r"\benum\b[^{;]*\{([^}]*)\}", text) if "MPI_LAST_FUNC_T" not in body]
    constants = re.findall(r"^#define (MPI_[A-Z0-9_]+) ", macros, re.M)
    constants += re.findall(r"\bMPI_[A-Z0-9_]+", " ".join(enums))
    yield from (f"CONSTANT({name})" for name in constants if not NOT_OF_THE_STANDARD.fullmatch(name))
    for declaration in re.sub(r"\{[^{}]*\}|__attribute__ *\(\(.*?\)\)+", "", text).split(";"):
        if "typedef" in declaration:
            match = re.search(r"(\w*MPI\w+) *\)? *\(|(\w+)\s*$", declaration, re.S)
            if match and (name := match[1] or match[2]).startswith("MPI_"):
                yield f"TYPE({name})"
        elif match := re.search(r"\b(P?MPI_\w+) *\(", declaration):
            yield f"SYMBOL(functions, {match[1]})"
        elif match := re.search(r"\bextern\b.*\b(MPI_\w+)\s*$", declaration, re.S):
            yield f"SYMBOL(variables, {match[1]})"
    for fields, status in re.findall(r"\{([^{}]*)\} *(MPI_Status|MPI_F08_status) *;", text):
        yield f"SIZE({status})"
        yield from (f"FIELD({status}, {field})" for field in re.findall(r"(\w+)(?:\[\d\])? *;", fields))
    yield "SIZE(MPI_T_cb_safety) SIZE(MPI_T_source_order)"


def read_header(flags, folder):
    macros = output("cc", *flags, "-dM", "-E", "-", text="#include <mpi.h>")
    text = output("cc", *flags, "-P", "-E", "-", text="#include <mpi.h>")
    source = PROGRAM + "int main() {\n" + "\n".join(statements(macros, text)) + "\n}\n"
    output("c++", "-std=c++17", "-DMPICH_SKIP_MPICXX", *flags, "-x", "c++", "-", "-o", folder / "facts",
           text=source)
    header = Header({}, {}, {}, {}, {}, set(re.findall(r"^#define (P?MPI_\w+_(?:c2f|f2c))\(", macros, re.M)))
    # Builds of MPICH differ in which of these two 64-bit types they give MPI_Count and MPI_Offset.
    for line in output(folder / "facts").replace("long long", "long").splitlines():
        kind, name, type_name, value = line.split(";")
        getattr(header, kind)[name] = (type_name, int(value))
    return header
