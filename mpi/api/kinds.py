"""The kinds of parameter that a row of a function table can name.

A kind says how a parameter is declared in C, what the body receives, and how the one becomes the other.
The C++ functions that it names are in mpi/call/arguments.hpp and mpi/call/data.hpp. In the patterns:

    {name}     the C parameter
    {self}     the same, together with its name for messages
    {0}, {1}   the parameters in the kind's parentheses, likewise
    {value}    what the body receives
    {comm}     what the body receives for the row's first communicator
    {T}        the type in the kind's angle brackets
    {is_large} whether this is the _c form
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    c: str  # the declaration; empty for a parameter that only the body has
    body: str  # the body's type; empty for a parameter that only C has
    convert: str = "{name}"
    large: str = ""  # the declaration in the _c form, if it differs
    local: str = ""  # the type of a temporary that the body fills, for `store` to hand back
    initial: str = "{{}}"  # the temporary's first value
    store: str = ""  # runs after the body has succeeded
    absorbs: bool = False  # the parameters in parentheses reach the body only as part of this one
    target: str = ""  # whose error handler gets the call's errors; a row's first such parameter wins
    early: bool = False  # converted before the others, whose checks may need it


def wide(c: str, large: str, body: str, convert: str = "{name}") -> Kind:
    return Kind(c + " {name}", body, convert, large=large + " {name}")


def wide_output(c: str, large: str, initial: str = "0") -> Kind:
    """The body gives a Count. One that does not fit becomes MPI_UNDEFINED."""
    return Kind(c + "* {name}", "Count&", "output({self})", large=large + "* {name}", local="Count",
                initial=initial, store="store_count({name}, {value})")


def wide_array(c: str, large: str, body: str, method: str = "") -> Kind:
    return Kind("const " + c + " {name}[]", body, "WideArray({self})" + method,
                large="const " + large + " {name}[]")


def buffer(c: str, body: str, convert: str) -> Kind:
    return Kind(c + " {name}", body, convert, absorbs=True)


def handle_kinds(word: str, c: str, cls: str, has_handler: bool = False) -> dict[str, Kind]:
    by_value = c + " {name}"
    by_address = c + "* {name}"
    target = f"error_target<{cls}>({{name}})" if has_handler else ""
    return {
        word: Kind(by_value, cls + "&", f"object<{cls}>({{self}})", target=target, early=has_handler),
        # The null handle gives a null pointer.
        f"optional_{word}": Kind(by_value, cls + "*", f"optional_object<{cls}>({{self}})"),
        # Not checked until the body calls get(), for a handle that is not always significant.
        f"deferred_{word}": Kind(by_value, f"Deferred<{cls}>", f"Deferred<{cls}>({{self}})"),
        # A null Ref gives the null handle.
        f"new_{word}": Kind(by_address, f"Ref<{cls}>&", "output({self})", local=f"Ref<{cls}>",
                            store="*{name} = publish({value}.get())"),
        f"{word}_by_address": Kind(by_address, cls + "&", f"object_at<{cls}>({{self}})", target=target),
        # The body may refuse, and runs destructors. Then the handle is given up and set to null.
        f"freed_{word}": Kind(by_address, cls + "&", f"object_at<{cls}>({{self}})", target=target,
                              store="*{name} = withdraw({value})"),
    }


COUNTS = "std::vector<Count>"
BLOCKS = "const DeferredBlocks&"

# A key has one "_" for each parameter in parentheses: `counts(n)` in a row is "counts(_)" here.
KINDS: dict[str, Kind] = {
    # Anything by its C type. Only pointers are checked, for null.
    "value": Kind("{T} {name}", "{T}"),
    "output": Kind("{T}* {name}", "{T}&", "output({self})"),
    "optional_output": Kind("{T}* {name}", "{T}*"),
    "pointer": Kind("{T}* {name}", "{T}*", "non_null({self})"),
    "callback": Kind("{T}* {name}", "{T}*", "non_null({self})"),
    "optional_callback": Kind("{T}* {name}", "{T}*"),
    "variadic": Kind("...", ""),
    "unread": Kind("long", ""),  # any pointer or integer, for a function that mpi.h does not declare
    "is_large": Kind("", "bool", "{is_large}"),

    # Numbers.
    "int": Kind("int {name}", "int"),
    "natural": Kind("int {name}", "int", "natural({self})"),
    "flag": Kind("int {name}", "bool", "{name} != 0"),
    "count": wide("int", "MPI_Count", "Count", "count_argument({self})"),
    "wide_int": wide("int", "MPI_Count", "Count"),
    "wide_aint": wide("MPI_Aint", "MPI_Count", "Count"),
    "aint": Kind("MPI_Aint {name}", "Count"),
    "mpi_count": Kind("MPI_Count {name}", "Count"),
    "disp_unit": wide("int", "MPI_Aint", "Count"),
    "out_disp_unit": wide_output("int", "MPI_Aint"),
    "out_int": Kind("int* {name}", "int&", "output({self})"),
    "out_flag": Kind("int* {name}", "int&", "output({self})"),
    "out_index": Kind("int* {name}", "int&", "output({self})"),
    "out_aint": Kind("MPI_Aint* {name}", "Count&", "output({self})"),
    "out_count": wide_output("int", "MPI_Count"),
    "out_wide_aint": wide_output("MPI_Aint", "MPI_Count"),
    "edited_count": wide_output("int", "MPI_Count", initial="*{name}"),
    "edited_wide_aint": wide_output("MPI_Aint", "MPI_Count", initial="*{name}"),
    "out_mpi_count": wide_output("MPI_Count", "MPI_Count"),

    # Ranks and tags. The ranks are checked against the row's communicator.
    "destination": Kind("int {name}", "Rank", "destination_argument({self}, {comm})"),
    "source": Kind("int {name}", "Rank", "source_argument({self}, {comm})"),
    "root": Kind("int {name}", "Rank", "root_argument({self}, {comm})"),
    "tag": Kind("int {name}", "int", "tag_argument({self})"),
    "tag_or_any": Kind("int {name}", "int", "tag_or_any_argument({self})"),

    # Text.
    "string": Kind("const char* {name}", "std::string_view", "non_null({self})"),
    "out_string": Kind("char* {name}", "char*", "non_null({self})"),

    # Arrays. With a length in parentheses the body gets the elements. Without, it gets an Array or a
    # WideArray, and asks that for as many as are significant.
    "array": Kind("const {T} {name}[]", "Array<const {T}>", "Array<const {T}>({self})"),
    "array(_)": Kind("const {T} {name}[]", "std::span<const {T}>", "Array<const {T}>({self}).first({0})"),
    "out_array": Kind("{T} {name}[]", "Array<{T}>", "Array<{T}>({self})"),
    "out_array(_)": Kind("{T} {name}[]", "std::span<{T}>", "Array<{T}>({self}).first({0})"),
    "optional_array": Kind("{T} {name}[]", "{T}*"),
    # GCC warns if the standard ABI's MPI_UNWEIGHTED is passed for a parameter that is declared as an array.
    "weights": Kind("const int* {name}", "Array<const int>", "Array<const int>({self})"),
    "out_weights": Kind("int* {name}", "Array<int>", "Array<int>({self})"),
    "triples": Kind("int {name}[][3]", "Array<int[3]>", "Array<int[3]>({self})"),
    "counts": wide_array("int", "MPI_Count", "WideArray"),
    "counts(_)": wide_array("int", "MPI_Count", COUNTS, ".counts({0})"),
    "wide_ints(_)": wide_array("int", "MPI_Count", COUNTS, ".first({0})"),
    "wide_aints(_)": wide_array("MPI_Aint", "MPI_Count", COUNTS, ".first({0})"),
    "displacements": wide_array("int", "MPI_Aint", "WideArray"),
    "aint_displacements": wide_array("MPI_Aint", "MPI_Aint", "WideArray"),
    "datatypes": Kind("const MPI_Datatype {name}[]", "ObjectArray<Datatype>",
                      "ObjectArray<Datatype>({self})"),
    "datatypes(_)": Kind("const MPI_Datatype {name}[]", "std::vector<Datatype*>",
                         "ObjectArray<Datatype>({self}).first({0})"),

    # Data, as `buf: send_data(count, datatype)`: checked, with a committed datatype.
    "send_data(_,_)": buffer("const void*", "const Data&", "data_argument({self}, {0}, {1})"),
    "receive_data(_,_)": buffer("void*", "const Data&", "data_argument({self}, {0}, {1})"),
    # The same, unchecked until the body calls get(): for buffers that may be MPI_IN_PLACE, or that
    # matter only at the root.
    "deferred_send_data(_,_)": buffer("const void*", "const DeferredData&", "DeferredData({self}, {0}, {1})"),
    "deferred_receive_data(_,_)": buffer("void*", "const DeferredData&", "DeferredData({self}, {0}, {1})"),
    # Blocks, as `buf: send_blocks(counts, displacements, datatype or datatypes)`, likewise unchecked.
    "send_blocks(_,_,_)": buffer("const void*", BLOCKS, "DeferredBlocks({self}, {0}, {1}, {2})"),
    "receive_blocks(_,_,_)": buffer("void*", BLOCKS, "DeferredBlocks({self}, {0}, {1}, {2})"),
    # An address alone, for the body to combine with counts and datatypes.
    "send_address": Kind("const void* {name}", "Address", "Address({self})"),
    "receive_address": Kind("void* {name}", "Address", "Address({self})"),

    # Statuses are null where the caller ignores them. GCC warns if MPI_STATUSES_IGNORE is passed for
    # a parameter that is declared as an array.
    "status": Kind("MPI_Status* {name}", "MPI_Status*", "status_argument({self})"),
    "statuses(_)": Kind("MPI_Status* {name}", "MPI_Status*", "statuses_argument({self}, {0})"),
    "in_status": Kind("const MPI_Status* {name}", "const MPI_Status&", "real_status({self})"),
    "edited_status": Kind("MPI_Status* {name}", "MPI_Status&", "real_status({self})"),

    # Requests stay handles, because a finished one needs no object.
    "request": Kind("MPI_Request {name}", "MPI_Request", target="request_error_target({name})"),
    "new_request": Kind("MPI_Request* {name}", "MPI_Request&", "output({self})"),
    "request_by_address": Kind("MPI_Request* {name}", "MPI_Request&", "output({self})",
                               target="request_error_target({name})"),
    "requests(_)": Kind("const MPI_Request {name}[]", "std::span<const MPI_Request>",
                        "Array<const MPI_Request>({self}).first({0})", absorbs=True),
    "edited_requests(_)": Kind("MPI_Request {name}[]", "std::span<MPI_Request>",
                               "Array<MPI_Request>({self}).first({0})", absorbs=True),

    # The last parameter of a `collective` row's body, which the generator adds in each form.
    "blocking": Kind("", "const CallMode&", "CallMode()"),
    "nonblocking(_)": Kind("", "const CallMode&", "CallMode(output({0}))", absorbs=True),
    "persistent(_,_)": Kind("", "const CallMode&", "CallMode(output({1}), optional_object<Info>({0}))",
                            absorbs=True),

    **handle_kinds("comm", "MPI_Comm", "Communicator", has_handler=True),
    # Programs that were written for MPICH expect the null communicator from a call that failed.
    "new_comm": replace(handle_kinds("comm", "MPI_Comm", "Communicator")["new_comm"],
                        convert="output({self}) = MPI_COMM_NULL"),
    **handle_kinds("session", "MPI_Session", "Session", has_handler=True),
    **handle_kinds("win", "MPI_Win", "Window", has_handler=True),
    **handle_kinds("group", "MPI_Group", "Group"),
    **handle_kinds("datatype", "MPI_Datatype", "Datatype"),
    **handle_kinds("op", "MPI_Op", "Operator"),
    **handle_kinds("message", "MPI_Message", "Message"),
    **handle_kinds("info", "MPI_Info", "Info"),
    **handle_kinds("errhandler", "MPI_Errhandler", "Errhandler"),

    # Errors that concern no open file go to the handler of MPI_FILE_NULL.
    **handle_kinds("file", "MPI_File", "File"),
    "file": Kind("MPI_File {name}", "File&", "object<File>({self})", target="file_error_target({name})",
                 early=True),
    "optional_file": Kind("MPI_File {name}", "File*", "optional_object<File>({self})",
                          target="file_error_target({name})"),
    "closed_file": Kind("MPI_File* {name}", "MPI_File&", "output({self})",
                        target="file_error_target({name})"),
    "file_comm": Kind("MPI_Comm {name}", "Communicator&", "object<Communicator>({self})",
                      target="file_error_target(MPI_FILE_NULL)"),
    "file_string": Kind("const char* {name}", "std::string_view", "non_null({self})",
                        target="file_error_target(MPI_FILE_NULL)"),

    # A message's errors go to the communicator that it came on.
    "received_message": Kind("MPI_Message* {name}", "MPI_Message&", "output({self})",
                             target="message_error_target({name})"),

    # The handler of a session or communicator that the call creates, which also gets the call's errors.
    "first_errhandler": Kind("MPI_Errhandler {name}", "Errhandler&", "object<Errhandler>({self})",
                             target="error_target<Errhandler>({name})", early=True),
}
