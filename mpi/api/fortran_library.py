"""Writes the entry points of libmpifort, in C++, under every name that gfortran gives them with MPICH.

flang's names are among those, and the same entry points serve both compilers.

Each calls its C function once. The MPI form calls MPI_, so that a profiler in C sees it, and the PMPI form
calls PMPI_, so that one which wraps both languages does not see it twice.
"""

import re
from collections import defaultdict

from c_binding import NOTICE
from fortran_arguments import Argument, Procedure

C_TYPES = {"logical": "MPI_Fint", "text": "char", "choice": "void", "c_ptr": "void", "MPI_File": "MPI_Fint"}
PROCEDURE_TYPES = ["Copy", "Delete", "Query", "Free", "Cancel", "Conversion", "Extent"]

# These keep an address, or use one element, so a section's first element is all that they need.
NEEDS_ONLY_ADDRESS = re.compile(r"MPI_(Get_address|Free_mem|Win_detach|Fetch_and_op|Compare_and_swap|.*_end)")
NEEDS_CONTIGUITY = re.compile(r"MPI_(Buffer_attach|.*_attach_buffer|Win_create|Win_attach|P(send|recv)_init)")
# A datatype can describe a buffer of these, which has one block and needs no arithmetic with another.
TAKES_ANY_DATATYPE = re.compile(r"MPI_(File_.*|R?(put|get|accumulate|get_accumulate)|.*(send|recv|bcast).*)",
                                re.IGNORECASE)


def c_type(argument: Argument, is_f08: bool) -> str:
    if argument.type == "choice" and is_f08:
        return "const void"
    if argument.is_procedure and argument.passed != argument.name:
        return next(word for word in PROCEDURE_TYPES if word.lower() in argument.name) + "Procedure"
    return C_TYPES.get(argument.type, argument.type)


def parameter_list(procedure: Procedure) -> str:
    return ", ".join([
        *(f"{c_type(each, procedure.is_f08)}*{'' if each.passed == 'DiscardedAddress()' else ' ' + each.name}"
          for each in procedure.dummies),
        *["MPI_Fint* ierror"] * procedure.has_ierror,
        *(f"size_t {each.name}_length" for each in procedure.dummies if each.type == "text"),
    ])


def refusal(procedure: Procedure, condition: str) -> list[str]:
    targets = [(each.type, each.passed) for each in procedure.dummies
               if each.type in ("MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session") and each.intent == "in"]
    kind, target = next(iter(targets), ("MPI_Comm", "MPI_COMM_WORLD"))
    return [f"if ({condition}) {{", f'    const int refusal = section_refusal("{procedure.name}");',
            f"    P{kind}_call_errhandler({target}, refusal);", "    return give(ierror, refusal);", "}"]


def with_sections(procedure: Procedure, passed: dict[str, str]) -> tuple[list[str], list[str]]:
    """Gives the statements before and after the call, and changes what is passed.

    A split collective needs nothing more than a blocking call, since it does its work when it begins.
    """
    name = procedure.name.removesuffix("_c")
    before, after = [], []
    for buffer in procedure.buffers:
        array = buffer.name + "_array"
        before.append(f"const NativeDescriptor {array}({buffer.name});")
        if NEEDS_ONLY_ADDRESS.fullmatch(name) or NEEDS_CONTIGUITY.fullmatch(name):
            passed[buffer.name] = f"c_buffer({array}->first_element)"
            if NEEDS_CONTIGUITY.fullmatch(name):
                before += refusal(procedure, f"!is_contiguous(*{array})")
            continue
        section = buffer.name + "_"
        arguments = f"*{array}, Access::{'read' if buffer.intent == 'in' else 'write'}"
        passed[buffer.name] = section + ".address()"
        if TAKES_ANY_DATATYPE.fullmatch(name):
            count, datatype = buffer.others
            arguments += f", *{count}, *{datatype}"
            passed.update({count: section + ".count()", datatype: section + ".datatype()"})
        before.append(f"Section {section}({arguments});")
        if "win" in passed:
            before += refusal(procedure, section + ".is_copied()")
        elif "request" in passed:
            after.append(f"{section}.attach_to_request(code, request);")
    return before, after


def statements(procedure: Procedure) -> list[str]:
    """`@` stands for the P of the profiling form."""
    passed = {each.name: each.passed for each in procedure.arguments}
    before, after = with_sections(procedure, passed) if procedure.is_f08 else ([], [])
    call = f"@{procedure.name}({', '.join(passed.values())});"
    if not procedure.has_ierror:
        return ["return " + call if procedure.function.result else call]
    return [*before, "const int code = " + call, *after, "give(ierror, code);"]


def symbols(procedure: Procedure, prefix: str) -> list[str]:
    name = (prefix + procedure.specific_name).lower()
    if not procedure.is_f08:
        names = [name, *[name + "_cptr"] * any(each.name == "baseptr" for each in procedure.dummies)]
        return [form for each in names for form in (each + "_", each + "__", each, each.upper())]
    # MPICH 4 marks the large-count forms differently, and MPICH's profiling forms start with pmpir.
    names = [name, re.sub(r"_c(_f08(ts)?)$", r"\1_large", name)]
    names += [each.replace("pmpi_", "pmpir_") for each in names]
    if re.match(r"MPI_Status_f(2f08|082f)", procedure.name):
        names = [*(each + "_" for each in names), "__mpi_f08_types_MOD_" + name.removesuffix("_f08")]
        return list(dict.fromkeys(names))
    return [each + "_" for each in dict.fromkeys(names)]


def bind_c_entry_point(procedure: Procedure, prefix: str) -> str:
    """It goes through the name that MPICH's programs call, which is the one that tools wrap."""
    arguments = [f"&*NativeDescriptor({each.name})" if each.type == "choice" else each.name
                 for each in procedure.dummies]
    return (f"[[gnu::weak]] void {prefix}{procedure.specific_name}({parameter_list(procedure)})\n"
            f"{{\n    {symbols(procedure, prefix)[0]}({', '.join(arguments)}, ierror);\n}}")


def entry_points(procedures: list[Procedure]) -> str:
    """Procedures that come out the same, as most do in mpif.h and mpi_f08, share their code."""
    names_of: dict[tuple[str, str], list[str]] = defaultdict(list)
    for procedure in procedures:
        body = "".join(f"    {line}\n" for line in statements(procedure))
        for prefix in ("", "P"):
            definition = f"({parameter_list(procedure)})\n{{\n{body.replace('@', prefix)}}}"
            names_of[procedure.function.result or "void", definition] += symbols(procedure, prefix)

    lines = []
    for (result, definition), (first, *others) in names_of.items():
        # A program or a tool may define any MPI form itself.
        lines.append(f"{'' if first.startswith('p') else '[[gnu::weak]] '}{result} {first}{definition}")
        lines += [f'[[gnu::weak, gnu::alias("{first}")]] decltype({first}) {each};' for each in others]
    lines += [bind_c_entry_point(each, prefix) for each in procedures if each.is_bind_c
              for prefix in ("", "P")]
    return "\n".join([
        NOTICE,
        *(f'#include "mpi/fortran/{each}.hpp"'
          for each in ("arguments", "attributes", "c_descriptor", "callbacks", "sections", "text")),
        '\nusing namespace moor::fortran;\n\n#pragma GCC visibility push(default)\nextern "C" {\n',
        *lines,
        '\n} // extern "C"\n#pragma GCC visibility pop\n',
    ])
