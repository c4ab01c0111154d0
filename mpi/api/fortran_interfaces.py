"""Writes the modules mpi and mpi_f08. They hold no code, only the interfaces of libmpifort."""

from collections import defaultdict
from dataclasses import replace

from fortran_arguments import HANDLES, REMOVED, Argument, Procedure
from fortran_compilers import Compiler
from fortran_constants import NOTICE, PREDEFINED_CALLBACKS, module, older_declarations
from tables import Constant

TYPES = {"int": "integer", "MPI_Fint": "integer", "logical": "logical", "text": "character(len=*)",
         "MPI_Aint": "integer(MPI_ADDRESS_KIND)", "MPI_Count": "integer(MPI_COUNT_KIND)",
         "MPI_Offset": "integer(MPI_OFFSET_KIND)", "double": "real(8)", "c_ptr": "type(c_ptr)",
         "address": "type(c_ptr), value", "MPI_F08_status": "type(MPI_Status)"}

OBJECTS = {"Comm": "MPI_Comm", "Type": "MPI_Datatype", "Win": "MPI_Win"}
COUNTS = {"": "int", "_c": "MPI_Count"}

# The program's subroutines in mpi_f08, as `name:type` for each argument.
CALLBACKS = {
    **{f"MPI_User_function{form}": f"invec:address inoutvec:address len:{count} datatype:MPI_Datatype"
       for form, count in COUNTS.items()},
    **{f"MPI_{owner}_copy_attr_function": f"old:{kind} keyval:int extra_state:MPI_Aint "
       "attribute_val_in:MPI_Aint attribute_val_out:MPI_Aint flag:logical ierror:int"
       for owner, kind in OBJECTS.items()},
    **{f"MPI_{owner}_delete_attr_function": f"object:{kind} keyval:int attribute_val:MPI_Aint "
       "extra_state:MPI_Aint ierror:int" for owner, kind in OBJECTS.items()},
    **{f"MPI_{owner}_errhandler_function": f"object:MPI_{owner} error_code:int"
       for owner in ("Comm", "File", "Session", "Win")},
    "MPI_Grequest_query_function": "extra_state:MPI_Aint status:MPI_Status ierror:int",
    "MPI_Grequest_free_function": "extra_state:MPI_Aint ierror:int",
    "MPI_Grequest_cancel_function": "extra_state:MPI_Aint complete:logical ierror:int",
    "MPI_Datarep_extent_function": "datatype:MPI_Datatype extent:MPI_Aint extra_state:MPI_Aint ierror:int",
    **{f"MPI_Datarep_conversion_function{form}": f"userbuf:address datatype:MPI_Datatype count:{count} "
       "filebuf:address position:MPI_Offset extra_state:MPI_Aint ierror:int"
       for form, count in COUNTS.items()},
}

# The standard gives these large-count forms names of their own, because only a procedure tells them apart.
OWN_GENERICS = ("MPI_Op_create_c", "MPI_Register_datarep_c")


def declaration(argument: Argument, is_f08: bool, is_asynchronous: bool = False) -> str:
    """Before mpi_f08 the standard declares no intents, so there only the harmless one is given."""
    name, shape = argument.name, argument.shape
    intent = f", intent({argument.intent})" if argument.intent == "in" or argument.intent and is_f08 else ""
    if argument.is_procedure:
        return f"procedure({argument.type}) :: {name}" if is_f08 else f"external :: {name}"
    if argument.type == "choice" and is_f08:
        return f"type(*), dimension(..){intent}{', asynchronous' * is_asynchronous} :: {name}"
    if argument.type == "choice":
        # Without `target`, gfortran's optimizer assumes that no later call, such as MPI_Wait, touches it.
        return f"@ANY_BUFFER@ {name}\ntype(*), dimension(*), target :: {name}"
    if argument.type == "MPI_Status" and not is_f08:
        shape = "(MPI_STATUS_SIZE, *)" if shape else "(MPI_STATUS_SIZE)"
    kind = TYPES.get(argument.type, f"type({argument.type})" if is_f08 else "integer")
    return f"{kind}{intent} :: {name}{shape}"


def interface(name: str, arguments: list[str], declarations: list[str], result: str = "",
              is_bind_c: bool = False) -> str:
    what = "function" if result else "subroutine"
    binding = f' bind(C, name="{name}")' * is_bind_c
    return "\n".join([f"{what} {name}({', '.join(arguments)}){binding}", "import", *declarations,
                      *[f"{TYPES.get(result)} :: {name}"] * bool(result), f"end {what}"])


def procedure_interface(procedure: Procedure, name: str, may_bind_c: bool = False) -> str:
    names = [each.name for each in procedure.dummies]
    lines = [declaration(each, procedure.is_f08, procedure.is_asynchronous) for each in procedure.dummies]
    if procedure.has_ierror:
        names.append("ierror")
        lines.append(f"integer{', optional, intent(out)' * procedure.is_f08} :: ierror")
    return interface(name, names, lines, procedure.function.result, may_bind_c and procedure.is_bind_c)


def interface_block(generic: str, bodies: list[str]) -> str:
    return "\n".join([f"interface {generic}", *bodies, "end interface"])


def sync_reg(prefix: str, is_f08: bool) -> str:
    name = prefix + "MPI_F_sync_reg"
    buffer = declaration(Argument("buf", "choice"), is_f08, is_asynchronous=True)
    return interface_block(name * is_f08, [interface(name + "_f08ts" * is_f08, ["buf"], [buffer])])


def older_interface(procedure: Procedure, prefix: str) -> str:
    name = prefix + procedure.name
    if all(each.name != "baseptr" for each in procedure.dummies):
        return interface_block("", [procedure_interface(procedure, name)])
    arguments = [replace(each, type="c_ptr") if each.name == "baseptr" else each
                 for each in procedure.arguments]
    with_pointer = procedure_interface(replace(procedure, arguments=tuple(arguments)), name + "_cptr")
    return interface_block(name, [procedure_interface(procedure, name), with_pointer])


def mpi_module(procedures: list[Procedure], constants: list[Constant], compiler: Compiler) -> str:
    """Calls that the standard has removed get no interface, so that old programs compile as they did."""
    types = ", ".join("MPI_" + each for each in [*HANDLES, "Status"])
    return NOTICE + "\n" + module("mpi", [
        "use, intrinsic :: iso_c_binding, only: c_ptr",
        f"use mpi_f08_types, only: {types}, operator(==), operator(/=), MPI_Sizeof, PMPI_Sizeof",
        "implicit none",
        "private :: c_ptr",
        *older_declarations(constants),
        *(older_interface(each, prefix) for prefix in ("", "P") for each in procedures
          if not REMOVED.fullmatch(each.name)),
        *(sync_reg(prefix, is_f08=False) for prefix in ("", "P")),
    ], []).replace("@ANY_BUFFER@", compiler.any_buffer)


def callback_interfaces() -> list[str]:
    bodies = []
    for name, text in CALLBACKS.items():
        arguments = [Argument(word, kind) for word, kind in (each.split(":") for each in text.split())]
        bodies.append(interface(name, [each.name for each in arguments],
                                [declaration(each, is_f08=True) for each in arguments]))
    predefined = {**PREDEFINED_CALLBACKS, "MPI_CONVERSION_FN_NULL_C": "MPI_Datarep_conversion_function_c"}
    return ["abstract " + interface_block("", bodies),
            *(f"procedure({kind}) :: {name}" for name, kind in predefined.items())]


def generics(procedures: list[Procedure]) -> dict[str, list[Procedure]]:
    """A large-count form is left out where it differs only in integer types that have the same kind."""
    def signature(procedure: Procedure) -> list[str]:
        return [each.type.replace("MPI_Count", "MPI_Aint") for each in procedure.dummies]

    groups: dict[str, list[Procedure]] = defaultdict(list)
    for each in procedures:
        group = groups[each.name if each.name in OWN_GENERICS else each.name.removesuffix("_c")]
        if signature(each) not in map(signature, group):
            group.append(each)
    return groups


def f08_module(procedures: list[Procedure], compiler: Compiler) -> str:
    def specific(procedure: Procedure, prefix: str) -> str:
        return procedure_interface(procedure, prefix + procedure.specific_name, compiler.uses_bind_c)

    return NOTICE + "\n" + module("mpi_f08", [
        "use, intrinsic :: iso_c_binding, only: c_ptr",
        *(f"use mpi_f08_{each}" for each in ("types", "compile_constants", "link_constants")),
        "implicit none",
        *callback_interfaces(),
        *(interface_block(prefix + generic, [specific(each, prefix) for each in group])
          for prefix in ("", "P") for generic, group in generics(procedures).items()),
        *(sync_reg(prefix, is_f08=True) for prefix in ("", "P")),
    ], [])
