"""Prints the layer's wrappers in C: one for each function in mpi/api/functions that takes a data buffer or
synchronizes. A buffer of an unknown shape is an error, so a new function cannot escape the layer."""

import re
import sys
from pathlib import Path

API = Path(__file__).resolve().parents[3] / "mpi/api"
sys.path.insert(0, str(API))

from c_binding import prototype  # noqa: E402
from tables import read_chapter  # noqa: E402

# How many blocks a collective's send and receive buffers have, if not one each.
TO_ROOT = ("at_leaf(comm, root)", "at_root(comm, root, peers(comm))")
BLOCKS = {
    "gatherv?": TO_ROOT,
    "scatterv?": TO_ROOT[::-1],
    "reduce": ("at_leaf(comm, root)", "at_root(comm, root, 1)"),
    "bcast": ("", "root == MPI_PROC_NULL ? IGNORED : 1"),
    "allgatherv?": ("1", "peers(comm)"),
    "alltoallv?": ("peers(comm)", "peers(comm)"),
    "neighbor_allgatherv?": ("1", "sources(comm)"),
    "neighbor_alltoallv?": ("destinations(comm)", "sources(comm)"),
    "r?get_accumulate": ("op == MPI_NO_OP ? IGNORED : 1", "1"),
}

# The spans of the buffers that the tables give as bare addresses, by body and parameter.
SPANS = {
    "p(send|recv)_init buf": "span_of_items(partitions, count, datatype)",
    "reduce_scatter sendbuf": "span_of_shares(true, comm, NUMBERS(recvcounts), datatype)",
    "reduce_scatter recvbuf": "span_of_shares(sendbuf == MPI_IN_PLACE, comm, NUMBERS(recvcounts), datatype)",
    "reduce_scatter_block sendbuf": "span_of_items(members(comm), recvcount, datatype)",
    "reduce_scatter_block recvbuf":
        "span_of_items(sendbuf == MPI_IN_PLACE ? members(comm) : 1, recvcount, datatype)",
    "pack(_external)? outbuf": "span_of_items(1, outsize, MPI_BYTE)",
    "unpack(_external)? inbuf": "span_of_items(1, insize, MPI_BYTE)",
    r"(fetch_and_op|compare_and_swap) \w+_addr": "span_of_items(1, 1, datatype)",
    "win_create base|(buffer_attach|.*_attach_buffer) buffer": "span_of_items(1, size, MPI_BYTE)",
}

# How a call with buffers ends, by the first pattern that matches its name and parameters.
ENDINGS = {
    "MPI_P(send|recv)_init .*": "end_partitioned(operation, code, request, buf, partitions, count, datatype)",
    r"\w+_init(_c)? .*": "end_persistent(operation, code, request)",
    ".* request": "end_nonblocking(operation, code, request)",
    "MPI_Win_create.*": "end_window_creation(operation, code, win)",
    ".* target_rank .*": "end_access(operation, code, win, target_rank)",
    r"\w+_attach.*": "end_attach(operation, code, buffers[0].address)",
    r"\w+_begin.*": "end_split_begin(operation, code, fh)",
    ".*": "after_communication(finish_now(operation, code))",
}

# How a call without buffers of its own ends, by its body.
COMPLETIONS = {
    "win_(unlock|flush|flush_local)": "end_accesses(serial, code, win, rank)",
    "win_(fence|complete|unlock_all|flush_all|flush_local_all)":
        "end_accesses(serial, code, win, MPI_ANY_SOURCE)",
    "barrier|win_(post|start|wait|test|lock|lock_all|sync)": "after_communication(code)",
    "buffer_detach|.*_detach_buffer": "end_detach(serial, code, buffer_addr)",
    "file_.*_end": "end_split(serial, code, fh)",
}


def look_up(table, key):
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, key)), None)


def is_written(parameter):
    return not parameter.kind.c.format(name="", T=parameter.type).startswith("const ")


def span_of(function, parameter):
    """The C expression, or None if the parameter is no buffer."""
    if not re.search("Data&|Blocks&", parameter.kind.body):
        span = look_up(SPANS, f"{function.body} {parameter.name}")
        if span is None and parameter.kind.body == "Address":
            sys.exit(f"generate.py: SPANS has no row for {parameter.name} of {function.name}")
        return span

    shape = look_up(BLOCKS, function.body)
    if shape is None and ("root" in names_of(function) or "Blocks&" in parameter.kind.body):
        sys.exit(f"generate.py: BLOCKS has no row for {function.name}")
    # The counts and datatypes of a buffer that is in place may be anything.
    blocks = f"{parameter.name} == MPI_IN_PLACE ? IGNORED : {shape[is_written(parameter)] if shape else 1}"
    if len(parameter.others) == 2:
        return "span_of_items({}, {}, {})".format(blocks, *parameter.others)
    counts, displacements, types = parameter.others
    measure = "span_of_typed_blocks" if types.endswith("types") else "span_of_blocks"
    return f"{measure}({blocks}, NUMBERS({counts}), NUMBERS({displacements}), {types})"


def names_of(function):
    return [each.name for each in function.parameters if each.kind.c]


def call(function, replacements):
    arguments = [replacements.get(name, name) for name in names_of(function)]
    return f"const int code = P{function.name}({', '.join(arguments)});"


def completing_steps(function, ending):
    replacements = {"buf": "split_address(fh, buf)"}
    return [*["const uint64_t serial = next_serial();"] * ("serial" in ending),
            "before_communication();", call(function, replacements), f"return {ending};"]


def mirroring_steps(function):
    buffers = [(each, span) for each in function.parameters if (span := span_of(function, each))]
    if not buffers:
        return []
    names = names_of(function)
    return [
        "struct buffer buffers[] = {",
        *(f"    {{(void*){each.name}, {span}, {int(is_written(each))}}}," for each, span in buffers),
        "};",
        *["before_communication();"] * ("target_rank" not in names),
        f"struct operation* operation = mirror_buffers(buffers, {len(buffers)});",
        call(function, {each.name: f"buffers[{index}].address" for index, (each, _) in enumerate(buffers)}),
        f"return {look_up(ENDINGS, ' '.join([function.name, *names]))};",
    ]


def main():
    print('#include "endings.h"')
    for path in sorted((API / "functions").glob("*.api")):
        for function in read_chapter(path).functions:
            ending = look_up(COMPLETIONS, function.body)
            if steps := completing_steps(function, ending) if ending else mirroring_steps(function):
                print("", prototype(function), "{", *("    " + step for step in steps), "}", sep="\n")


if __name__ == "__main__":
    main()
