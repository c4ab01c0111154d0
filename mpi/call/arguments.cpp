#include "mpi/call/arguments.hpp"

#include "mpi/call/data.hpp"
#include "util/parse_values.hpp"

#include <bit>

namespace moor::mpi {

void reject_null(const char* name)
{
    reject(MPI_ERR_ARG, "{} is a null pointer", name);
}

void reject_handle(const char* name, abi::Key key, abi::Key null, int error_class, const char* noun)
{
    if (key == null) {
        reject(error_class, "{} is the null {}", name, noun);
    }
    if (key == abi::created_key(null, key)) {
        reject(error_class, "{} is {:#x}: that {} has been freed, or never existed", name, key, noun);
    }
    if (null == abi::key_of(MPI_COMM_NULL) &&
        (key == abi::key_of(MPI_COMM_WORLD) || key == abi::key_of(MPI_COMM_SELF))) {
        reject(error_class, "{} is {}, which exists only between MPI_Init and MPI_Finalize", name,
               key == abi::key_of(MPI_COMM_WORLD) ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    }
    reject(
        error_class,
        "{} is {:#x}, which is no {}'s handle\n"
        "  try: check the order of the arguments, and that the program was not built with Open MPI's mpi.h",
        name, key, noun);
}

void reject_rank(const char* name, Rank rank, const Communicator& comm, int error_class)
{
    reject(error_class, "{} is {}, but the {} has ranks 0 to {}", name, rank,
           comm.is_inter() ? "remote group" : "communicator", comm.remote_size() - 1);
}

void reject_array(const char* name, Count length)
{
    if (length < 0) {
        reject(MPI_ERR_ARG, "{} is said to have {} elements", name, length);
    }
    reject(MPI_ERR_ARG, "{} is a null pointer, but should have {} element(s)", name, length);
}

std::vector<Count> WideArray::first(Count length) const
{
    if (length < 0 || (length > 0 && address_ == nullptr)) {
        reject_array(name_, length);
    }
    if (is_narrow_) {
        const auto* elements = static_cast<const int*>(address_);
        return {elements, elements + length};
    }
    // MPI_Count and MPI_Aint are distinct types of one size.
    std::vector<Count> elements(length);
    if (length > 0) {
        std::memcpy(elements.data(), address_, length * sizeof(Count));
    }
    return elements;
}

std::vector<Count> WideArray::counts(Count length) const
{
    std::vector<Count> elements = first(length);
    for (Count index = 0; index < length; index++) {
        if (elements[index] < 0) {
            reject(MPI_ERR_COUNT, "{}[{}] is {}, which is negative", name_, index, elements[index]);
        }
    }
    return elements;
}

int copy_text(std::string_view text, char* to, int capacity)
{
    if (capacity <= 0) {
        return 0;
    }
    const std::size_t length = text.copy(to, capacity - 1);
    to[length] = '\0';
    return static_cast<int>(length);
}

Datatype& check_unusual_data(const char* address_name, const void* address, const char* count_name,
                             Count count, const char* type_name, MPI_Datatype handle)
{
    if (address == MPI_IN_PLACE) {
        reject(MPI_ERR_BUFFER, "{} is MPI_IN_PLACE, which is not allowed here", address_name);
    }
    count_argument(named(count_name, count));
    const bool needs_no_type = count == 0 && handle == MPI_DATATYPE_NULL;
    Datatype& type = object<Datatype>(named(type_name, needs_no_type ? MPI_BYTE : handle));
    if (!type.is_committed()) {
        reject(MPI_ERR_TYPE, "{} is {:#x}, which has not been committed\n  try: MPI_Type_commit", type_name,
               abi::key_of(handle));
    }
    const datatype::Layout& layout = type.layout();
    if (!layout.allows(count)) {
        reject(MPI_ERR_COUNT, "{} is {}, and so many items of {} overflow a 64-bit size", count_name, count,
               type_name);
    }
    // With any other lower bound, null is MPI_BOTTOM.
    if (address == nullptr && count > 0 && layout.size() > 0 && layout.true_lower_bound() == 0) {
        reject(MPI_ERR_BUFFER, "{} is a null pointer, but {} is {}", address_name, count_name, count);
    }
    return type;
}

std::string_view object_name(std::string_view given)
{
    given = given.substr(0, MPI_MAX_OBJECT_NAME - 1);
    return given.substr(0, given.find_last_not_of(' ') + 1);
}

Bytes requested_alignment(const Info* info)
{
    const auto requested = value_in(info, "mpi_minimum_memory_alignment");
    if (!requested) {
        return link::shm::cache_line;
    }
    const Bytes alignment = parse_integer(*requested).value_or(0);
    if (alignment <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
        reject(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is \"{}\", which is not a power of two",
               *requested);
    }
    return std::max(alignment, link::shm::cache_line);
}

} // namespace moor::mpi
