"""What each function of the table looks like in Fortran, and how its arguments reach the C function.

Most of that follows from a parameter's C declaration. The C++ that is named here is in mpi/fortran.
"""

import re
from dataclasses import dataclass, replace

from kinds import KINDS
from tables import Function, Parameter, TableError

HANDLES = ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session",
           "Win"]
NUMBERS = ["int", "MPI_Aint", "MPI_Count", "MPI_Offset"]

ONLY_IN_C = re.compile(r"MPIX_.*|MPI_T_.*|.*_(c2f|f2c|c2f08|f082c|toint|fromint)")
# The calls of MPI-1 that mpi_f08 lacks. They hold addresses and attributes in a plain INTEGER.
DEPRECATED = re.compile(r"MPI_(Attr|Keyval)_.*")
REMOVED = re.compile(r"MPI_(Address|Errhandler_(create|get|set)|Type_(extent|hindexed|hvector|lb|struct|ub))")

C_DECLARATION = re.compile(r"(?P<const>const )?(?P<type>\w+)(?P<stars>\**) \w+(?P<brackets>(\[\d*\])*)")
KIND_NAMES = {id(kind): name.split("(")[0] for name, kind in KINDS.items()}


@dataclass(frozen=True)
class Argument:
    name: str
    type: str  # a C type, or logical, text, choice or c_ptr; empty for an argument that only C has
    shape: str = ""
    intent: str = ""
    passed: str = ""  # the C++ expression that the C function gets
    others: tuple[str, ...] = ()  # a buffer's count and datatype

    @property
    def is_procedure(self) -> bool:
        return "_function" in self.type


@dataclass(frozen=True)
class Procedure:
    """A function as mpi_f08 has it, or as mpif.h and `use mpi` do."""

    function: Function
    is_f08: bool
    arguments: tuple[Argument, ...]  # one for each that the C function takes

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def has_ierror(self) -> bool:
        return not self.function.result and self.name != "MPI_Pcontrol"

    @property
    def dummies(self) -> list[Argument]:
        return [each for each in self.arguments if each.type]

    @property
    def buffers(self) -> list[Argument]:
        return [each for each in self.arguments if each.type == "choice"]

    @property
    def is_asynchronous(self) -> bool:
        """Whether a buffer's address matters after the call has returned."""
        return (any(each.name in ("request", "win") for each in self.dummies) or
                any(word in self.name for word in ("_begin", "_end", "attach", "Get_address", "Free_mem")))

    @property
    def is_bind_c(self) -> bool:
        """To any other procedure, gfortran passes a temporary copy of a section such as points(:)%x."""
        return self.is_f08 and bool(self.buffers) and self.is_asynchronous

    @property
    def specific_name(self) -> str:
        return self.name + ("" if not self.is_f08 else "_f08ts" if self.buffers else "_f08")


def plain(parameter: Parameter, function: Function) -> Argument:
    """The argument as its C declaration and its kind give it."""
    name, kind = parameter.name, KIND_NAMES[id(parameter.kind)]
    pattern = function.is_large and parameter.kind.large or parameter.kind.c
    match = C_DECLARATION.fullmatch(pattern.format(name=name, T=parameter.type))
    if not match:
        raise TableError(f"{function.name}: Fortran has no form for '{name}'")
    by_value = not match["stars"] and not match["brackets"]
    if by_value or match["const"]:
        intent = "in"
    else:
        intent = "out" if re.match(r"new_|out", kind) else "inout"
    type_name = "logical" if kind in ("flag", "out_flag") else match["type"]
    shape = "(*)" if match["brackets"] or kind in ("statuses", "weights", "out_weights") else ""
    return Argument(name, type_name, shape, intent, "*" + name if by_value else name, parameter.others)


def text(argument: Argument, function: Function) -> Argument:
    name = argument.name
    sized = f"{name}, {name}_length"
    lists = {"argv": ("(*)", f"arguments({sized})"),
             "array_of_commands": ("(*)", f"commands({sized}, *count)"),
             "array_of_argv": ("(count, *)", f"arguments({sized}, *count)")}
    if name in lists:
        return Argument(name, "text", lists[name][0], "in", "Words(*comm, *root)." + lists[name][1])
    if argument.intent != "in":
        return Argument(name, "text", "", "out", f"TextResult({sized})")
    trim = "both_ends" if re.match(r"MPI_(Info_|Comm_spawn)", function.name) else "end"
    return Argument(name, "text", "", "in", f"Text({sized}, Trim::{trim})")


def callback(argument: Argument, function: Function) -> Argument:
    name, count = argument.name, "MPI_Count" if function.name.endswith("_c") else "int"
    converter = f"convert<&Representation::{name.split('_')[0]}, {count}>"
    proxies = {"copy_fn": "copy_attribute", "copy_attr_fn": "copy_attribute",
               "delete_fn": "delete_attribute", "delete_attr_fn": "delete_attribute",
               "query_fn": "query_request", "free_fn": "free_request", "cancel_fn": "cancel_request",
               "extent_fn": "representation_extent",
               "conversion_fn": f"is_null_conversion({name}) ? nullptr : &{converter}"}
    passed = next((proxy for ending, proxy in proxies.items() if name.endswith(ending)), name)
    return Argument(name, argument.type, passed=passed)


def extra_state(function: Function, integer: str) -> Argument:
    procedures = ", ".join(each.name for each in function.parameters if each.name.endswith("_fn"))
    if "Grequest" in function.name:
        passed = f"request_state({procedures}, extra_state)"
    elif "datarep" in function.name:
        passed = f"representation_state({{{procedures}, *extra_state}})"
    else:
        passed = f"keyval_state({procedures}, *extra_state, {str(integer == 'int').lower()})"
    return Argument("extra_state", integer, "", "in", passed)


def untyped(argument: Argument, function: Function, is_f08: bool) -> Argument:
    """What C has as void*."""
    name = argument.name
    integer = "int" if DEPRECATED.fullmatch(function.name) else "MPI_Aint"
    if name == "extra_state":
        return extra_state(function, integer)
    if name == "attribute_val" and "get" in function.name:
        keyval = function.parameters[1].name
        return Argument(name, integer, "", "out", f"AttributeResult({name}, *{keyval})")
    if name == "attribute_val":
        return Argument(name, integer, "", "in", f"box(*{name})")
    if name == "baseptr" or name == "buffer_addr" and is_f08:
        return Argument(name, "c_ptr" if is_f08 else "MPI_Aint", "", "out", name)
    if name == "buffer_addr":
        return Argument(name, "choice", passed="DiscardedAddress()")
    if name.startswith("logical_"):
        return Argument(name, "logical", "", "out" if "get" in function.name else "in", name)
    intent = "in" if argument.intent == "in" and name != "location" else ""
    return Argument(name, "choice", "", intent, f"c_buffer({name})", argument.others)


def number(argument: Argument, function: Function) -> Argument:
    name, called = argument.name, function.name
    if argument.type == "MPI_Aint" and REMOVED.fullmatch(called):
        passed = (f"widened({name}, *count).data()" if argument.shape else
                  argument.passed if argument.intent == "in" else f"NarrowAddress({name})")
        return replace(argument, type="int", passed=passed)
    if name in ("periods", "remain_dims"):
        return replace(argument, type="logical")
    if name.endswith("weights") or name == "array_of_errcodes":
        passed = f"c_{'weights' if name.endswith('weights') else 'errcodes'}({name})"
        return replace(argument, intent="in" if argument.intent == "in" else "", passed=passed)
    if name == "ranges":
        return Argument(name, "int", "(3, *)", "in", "reinterpret_cast<int(*)[3]>(ranges)")
    if name == "index" and called.endswith("any"):
        return replace(argument, passed="Index(index)")
    if name == "array_of_indices":
        return replace(argument, passed="Indices(array_of_indices, outcount)")
    if name in ("buflen", "pset_len"):
        return replace(argument, intent="inout", passed=f"TextLength({name})")
    if name.endswith("keyval") and re.search(r"_get_attr|Attr_get", called):
        return replace(argument, passed=f"c_keyval(*{name})")
    if called == "MPI_Dims_create" and name == "dims" or name.endswith("keyval") and "free" in called:
        return replace(argument, intent="inout")
    return argument


def handle(argument: Argument, function: Function) -> Argument:
    name = argument.name
    if function.name == "MPI_Cancel":
        return replace(argument, intent="in")
    if argument.type != "MPI_File":
        return argument
    file = f"c_file(*{name})"
    passed = {"in": file, "inout": f"File({name}, {file})", "out": f"File({name}, MPI_FILE_NULL)"}
    return replace(argument, passed=passed[argument.intent])


def fortran_argument(parameter: Parameter, function: Function, is_f08: bool) -> Argument:
    name = parameter.name
    if name in ("argc", "argv") and "spawn" not in function.name:
        return Argument(name, "", passed="{}")
    argument = plain(parameter, function)
    if argument.type == "logical":
        return argument
    if argument.type in NUMBERS:
        return number(argument, function)
    if argument.type.removeprefix("MPI_") in HANDLES:
        return handle(argument, function)
    if argument.type == "char":
        return text(argument, function)
    if argument.type == "void":
        return untyped(argument, function, is_f08)
    if argument.is_procedure:
        return callback(argument, function)
    if argument.type == "MPI_Status":
        return replace(argument, intent="in" if argument.intent == "in" else "", passed=f"c_status({name})")
    if name in ("f_status", "f08_status"):
        return replace(argument, shape="(*)" if name == "f_status" else "")
    raise TableError(f"{function.name}: Fortran has no form for the {argument.type} '{name}'")


def procedures(functions: list[Function], is_f08: bool) -> list[Procedure]:
    def exists(name: str) -> bool:
        lacking = DEPRECATED.fullmatch(name) or REMOVED.fullmatch(name) if is_f08 else name.endswith("_c")
        return not lacking and not ONLY_IN_C.fullmatch(name)

    def procedure(function: Function) -> Procedure:
        parameters = [each for each in function.parameters if "{name}" in each.kind.c]
        return Procedure(function, is_f08,
                         tuple(fortran_argument(each, function, is_f08) for each in parameters))

    return [procedure(function) for function in functions if exists(function.name)]
