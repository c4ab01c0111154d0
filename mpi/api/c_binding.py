"""Writes the C binding: mpi.h, each chapter's entry points, and the declarations of their bodies."""

import re

from tables import Chapter, Constant, Function, Parameter

NOTICE = "/* Generated from mpi/api. Edit the tables there, not this file. */\n"


def fill(pattern: str, parameter: Parameter, function: Function) -> str:
    def named(name: str) -> str:
        return f'named("{name}", {name})'

    communicators = [each.name + "_" for each in function.parameters if each.kind.body == "Communicator&"]
    return pattern.format(*map(named, parameter.others), name=parameter.name, self=named(parameter.name),
                          value=parameter.name + "_", comm=next(iter(communicators), ""), T=parameter.type,
                          is_large=str(function.is_large).lower())


def prototype(function: Function, prefix: str = "") -> str:
    declarations = [fill(function.is_large and each.kind.large or each.kind.c, each, function)
                    for each in function.parameters if each.kind.c]
    if "no_const" in function.flags:
        declarations = [each.removeprefix("const ") for each in declarations]
    return f"{function.result or 'int'} {prefix}{function.name}({', '.join(declarations) or 'void'})"


def is_mpich_only(function: Function) -> bool:
    """The standard binary interface has no extensions, and leaves Fortran's types to other libraries."""
    return bool(re.search(r"\b(MPIX_|MPI_Fint|MPI_F08_status)", prototype(function)))


def is_declared(function: Function, abi: str) -> bool:
    """Whether mpi.h has it. The others are exported only for the binaries that import them."""
    if abi == "standard":
        return not is_mpich_only(function) and "removed" not in function.flags
    return not function.name.startswith("MPIX_") or "declared" in function.flags


def for_mpich_if(condition: bool, text: str) -> str:
    """Hides the text from the standard binary interface, for which the same files are compiled."""
    return f"#ifndef MOOR_STANDARD_ABI\n{text.strip()}\n#endif" if condition else text


def library_types(types: str) -> str:
    """The library needs its handles at compile time, and a pointer made from a number is no constant."""
    return re.sub(r"typedef struct MPI_ABI_\w+\* (\w+);", r"enum class \1 : uintptr_t {};", types)


def definition(constant: Constant) -> str:
    """Integers get no cast, so that #if can use them."""
    if constant.type not in ("int", "error class"):
        return f"#define {constant.name} (({constant.type}){constant.value})"
    value = f"({constant.value})" if constant.value.startswith("-") else constant.value
    return f"#define {constant.name} {value}"


def header(guard: str, types: str, constants: list[Constant], functions: list[Function]) -> str:
    return "\n".join([
        NOTICE,
        f"#ifndef {guard}\n#define {guard}\n",
        '#include <stdint.h>\n\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
        types,
        *map(definition, constants),
        "",
        *(prototype(function, prefix) + ";" for prefix in ("", "P") for function in functions),
        "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ])


def error_classes(constants: list[Constant]) -> str:
    rows = [f'{{{each.name}, "{each.name}", "{each.meaning}"}},\n'
            for each in constants if each.type == "error class"]
    return NOTICE + "".join(rows)


def body_declaration(function: Function) -> str:
    parameters = [f"{fill(each.kind.body, each, function)} {each.name}"
                  for each in function.body_parameters()]
    inline = "[[gnu::always_inline]] inline " if "inline" in function.flags else ""
    return f"{inline}{function.result or 'void'} {function.body}({', '.join(parameters)});"


def body_declarations(chapter: Chapter) -> str:
    """A body with a qualified name is an existing function, and needs no declaration."""
    declarations = [for_mpich_if(is_mpich_only(each), body_declaration(each))
                    for each in chapter.functions if "::" not in each.body]
    return "\n".join([
        NOTICE,
        "#pragma once\n",
        '#include "mpi/call/arguments.hpp"\n#include "mpi/call/data.hpp"\n',
        "namespace moor::mpi::call {\n",
        *dict.fromkeys(declarations),
        "\n} // namespace moor::mpi::call\n",
    ])


def conversion(parameter: Parameter, function: Function) -> list[str]:
    kind = parameter.kind
    if kind.local:
        lines = [kind.convert + ";", kind.local + " {value} = " + kind.initial + ";"]
    else:
        lines = [f"{kind.body} {{value}} = {kind.convert};"]
    return [fill(line, parameter, function) for line in lines]


def steps(function: Function) -> list[str]:
    """Converts the arguments, calls the body, and stores its results."""
    parameters = function.body_parameters()
    in_order = sorted(parameters, key=lambda each: not each.kind.early)
    body = function.body if "::" in function.body else "call::" + function.body
    call = f"{body}({', '.join(each.name + '_' for each in parameters)});"
    return [
        *(line for each in in_order for line in conversion(each, function)),
        "return " + call if function.result else call,
        *(fill(each.kind.store, each, function) + ";" for each in parameters if each.kind.store),
    ]


def guarded_steps(function: Function) -> list[str]:
    targets = [fill(each.kind.target, each, function) for each in function.parameters if each.kind.target]
    if "tool" in function.flags:
        recovery = "tool::error_code_of(failure)"
    else:
        recovery = f'raise_error("{function.name}", {", ".join(["failure", *targets[:1]])})'
    always_locks = bool(function.flags & {"anytime", "threaded", "tool"})
    is_query = "query" in function.flags
    guard = "LockGuard" if always_locks else "QueryGuard" if is_query else "Guard"
    if "tool" in function.flags:
        requirement = "tool::require_initialized();"
    else:
        requirement = "require_running();" if always_locks else "require_running(guard);"
    check = [] if "anytime" in function.flags else [requirement]
    return [
        f"const engine::{guard} guard;",
        *(["engine::library_lock.bind_new_driver();"] if "threaded" in function.flags else []),
        "try {",
        *("    " + line for line in [*check, *steps(function), "return MPI_SUCCESS;"]),
        "} catch (const std::exception& failure) {",
        *(["    const engine::LockGuard for_handler;"] if is_query else []),
        f"    return {recovery};",
        "}",
    ]


def entry_point(function: Function) -> str:
    """A function that returns a value cannot report errors, so it takes no lock and has no checks."""
    flatten = ", gnu::flatten" if "inline" in function.flags else ""
    return "\n".join([
        f'[[gnu::visibility("default"){flatten}]] {prototype(function, "P")}',
        "{",
        *("    " + line for line in (steps(function) if function.result else guarded_steps(function))),
        "}",
        f'[[gnu::visibility("default"), gnu::weak, gnu::alias("P{function.name}")]] {prototype(function)};\n',
    ])


def entry_points(chapter: Chapter) -> str:
    return "\n".join([
        NOTICE,
        f'#include "mpi/generated/{chapter.name}.hpp"',
        *(for_mpich_if(path.startswith("mpi/abi/mpich/"), f'#include "{path}"') for path in chapter.includes),
        '\nusing namespace moor;\nusing namespace moor::mpi;\n\nextern "C" {\n',
        *(for_mpich_if(is_mpich_only(each), entry_point(each)) for each in chapter.functions),
        '} // extern "C"\n',
    ])
