// The calls that pack into and unpack from the program's own buffers.
#include "datatype/external32.hpp"
#include "datatype/host_copy.hpp"
#include "datatype/signature.hpp"
#include "mpi/generated/datatype.hpp"

namespace moor::mpi {
namespace {

// Gives the next `size` bytes of a packed buffer, and moves the position past them.
std::byte* advance(const Address& buffer, const char* capacity_name, Bytes capacity, Count& position,
                   Bytes size)
{
    if (capacity < 0) {
        reject(MPI_ERR_ARG, "{} is {}, which is negative", capacity_name, capacity);
    }
    if (position < 0 || position > capacity) {
        reject(MPI_ERR_ARG, "position is {}, but {} is {}", position, capacity_name, capacity);
    }
    if (size > capacity - position) {
        reject(MPI_ERR_TRUNCATE, "{} is {} and position is {}, but the data takes {} bytes", capacity_name,
               capacity, position, size);
    }
    if (size != 0) {
        non_null<const void>(buffer);
    }
    return datatype::displace(buffer.value, std::exchange(position, position + size));
}

void check_packable(Count count, const Datatype& type)
{
    if (!type.layout().allows(count)) {
        reject(MPI_ERR_COUNT, "incount is {}, and so many items of datatype overflow a 64-bit size", count);
    }
}

} // namespace

void call::pack(const Data& data, Address packed, Count capacity, Count& position, Communicator&)
{
    const datatype::Buffer buffer = data.buffer();
    const std::byte* to = advance(packed, "outsize", capacity, position, buffer.size);
    datatype::copy(datatype::bytes_at(to, buffer.size), buffer, buffer.size);
}

void call::unpack(Address packed, Count capacity, Count& position, const Data& data, Communicator&)
{
    if (capacity == 0) { // other MPIs unpack nothing from an empty message, whatever the count
        return;
    }
    const datatype::Buffer buffer = data.buffer();
    const std::byte* from = advance(packed, "insize", capacity, position, buffer.size);
    datatype::copy(buffer, datatype::bytes_at(from, buffer.size), buffer.size);
}

void call::pack_size(Count count, Datatype& type, Communicator&, Count& size)
{
    check_packable(count, type);
    size = count * type.layout().size();
}

// There is one external representation, and like other MPIs these take any name for it.

void call::pack_external(std::string_view, const Data& data, Address packed, Count capacity, Count& position)
{
    const Bytes size = data.count * datatype::external_size(data.layout());
    const datatype::HostCopy to(advance(packed, "outsize", capacity, position, size), size);
    datatype::pack_external(data.origin, data.count, data.layout(), to.origin());
    to.store();
}

void call::unpack_external(std::string_view, Address packed, Count capacity, Count& position,
                           const Data& data)
{
    const Bytes size = data.count * datatype::external_size(data.layout());
    const datatype::HostCopy from(advance(packed, "insize", capacity, position, size), size);
    datatype::unpack_external(data.origin, data.count, data.layout(), from.load());
}

void call::pack_external_size(std::string_view, Count count, Datatype& type, Count& size)
{
    check_packable(count, type);
    size = count * datatype::external_size(type.layout());
}

} // namespace moor::mpi
