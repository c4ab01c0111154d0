"""compile_ptx.py LIBRARY: compiles the PTX on standard input for the CPU, by way of C.

It knows the instructions that Moor's kernels use, and fails on any other. Threads run one after another.
"""

import fcntl
import os
import re
import subprocess
import sys

PRELUDE = """
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
typedef void* (*translator)(int device, uint64_t address, int size);
struct kernel {
    bool (*run)(const void* const*, unsigned, unsigned, int, translator);
    int argument_sizes[16];
};
typedef union {
    uint8_t u8; uint16_t u16, b16; uint32_t u32, b32; uint64_t u64, b64, pred;
    int8_t s8; int16_t s16; int32_t s32; int64_t s64;
    _Float16 f16; float f32; double f64;
} reg;
"""
BINARY = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^", "shl": "<<",
          "shr": ">>"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
SPECIAL = {"%ctaid.x": "block_index", "%ntid.x": "thread_count", "%tid.x": "thread_index",
           "%nctaid.x": "block_count"}


def value(operand, kind):
    return SPECIAL.get(operand) or (operand if operand[0].isdigit() else f"r_{operand}.{kind}")


def access(opcode, operands, parameters):
    """A load or a store. A narrow integer that is loaded fills its whole register."""
    is_load, kind = opcode[0] == "ld", opcode[-1]
    registers, place = (operands[:-1], operands[-1]) if is_load else (operands[1:], operands[0])
    base, _, offset = place.strip("[]").partition("+")
    size = int(kind[1:]) // 8
    if opcode[1] == "param":
        text = f"char* at = (char*)arguments[{parameters.index(base)}] + {offset or 0};"
    else:
        text = (f"char* at = translate(device, r_{base}.u64 + {offset or 0}, {size * len(registers)});"
                "if (!at) return false;")
    for index, name in enumerate(registers):
        memory = f"at + {index * size}"
        to, source = (f"&r_{name}", memory) if is_load else (memory, f"&r_{name}")
        text += f"memcpy({to}, {source}, {size});"
        if is_load and kind[0] in "su":
            text += f"r_{name}.{kind[0]}64 = r_{name}.{kind};"
    return text


def expression(opcode, operands):
    name, kind = opcode[0], opcode[-1]
    a, b, c = [*(value(operand, kind) for operand in operands), None, None][:3]
    if name in BINARY:
        return f"{a} {BINARY[name]} {b}"
    if opcode[:2] == ["setp", "nan"]:
        return f"__builtin_isunordered({a}, {b})"
    if name == "setp":
        return f"{a} {COMPARISONS[opcode[1]]} {b}"
    if name == "selp":
        return f"{value(operands[2], 'pred')} ? {a} : {b}"
    return {"mov": a, "cvt": a, "mad": f"{a} * {b} + {c}"}[name]


def statement(text, parameters):
    label, guard, name, rest = re.fullmatch(r"((?:\w+:\s*)*)(?:@(\w+) )?(\S+)\s*(.*)", text, re.S).groups()
    opcode, operands = name.split("."), re.findall(r"[^\s,{}]+", rest)
    if name == ".reg":
        return label + ";reg " + ", ".join(f"r_{each} = {{}}" for each in operands[1:]) + ";"
    if name in ("ret", "bra"):
        code = "return true;" if name == "ret" else f"goto {rest};"
    elif opcode[0] in ("ld", "st"):
        code = access(opcode, operands, parameters)
    else:
        kind = {"setp": "pred", "cvt": opcode[-2]}.get(opcode[0], opcode[-1])
        code = f"r_{operands[0]}.{kind} = {expression(opcode, operands[1:])};"
    return f"{label} if ({value(guard, 'pred') if guard else 1}) {{ {code} }}"


def kernel(name, declarations, body):
    found = re.findall(r"\.\w(\d+) (\w+)(?:\[(\d+)\])?\s*(?:,|$)", declarations)
    sizes = ", ".join(str(int(bits) // 8 * int(length or 1)) for bits, _, length in found)
    parameters = [each for _, each, _ in found]
    code = "\n".join(statement(text.strip(), parameters) for text in body.split(";") if text.strip())
    shared = "const void* const* arguments, unsigned block_count, unsigned thread_count, int device, " \
             "translator translate"
    return f"""
static bool thread_of_{name}({shared}, unsigned block_index, unsigned thread_index) {{ {code} return true; }}
static bool run_{name}({shared}) {{
    for (unsigned index = 0; index < block_count * thread_count; index++)
        if (!thread_of_{name}(arguments, block_count, thread_count, device, translate, index / thread_count,
                              index % thread_count)) return false;
    return true;
}}
const struct kernel kernel_{name} = {{run_{name}, {{{sizes}}}}};
"""


def main(library):
    entries = re.findall(r"\.entry (\w+)\((.*?)\)\s*\{(.*?)\n\}", sys.stdin.read(), re.S)
    code = PRELUDE + "".join(kernel(*entry) for entry in entries)
    with open(f"{library}.lock", "w") as lock:  # every rank of a job gets here at once
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(library):
            subprocess.run(["cc", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-xc", "-",
                            "-o", f"{library}.new"], input=code, text=True, check=True)
            os.replace(f"{library}.new", library)


if __name__ == "__main__":
    main(sys.argv[1])
