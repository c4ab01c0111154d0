// What the bits of a handle and of a status mean in the binary interface of MPI 5.0.
#pragma once

#include "mpi/generated/standard/constants.h"
#include "util/ids.hpp"

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

namespace moor::mpi::abi {

constexpr const char* description = "the standard binary interface";
constexpr int version = MPI_ABI_VERSION;
constexpr int subversion = MPI_ABI_SUBVERSION;

// A handle of any type as a number. The standard keeps those below 4096 for predefined objects. Any other
// has one bit that says so, four for its type, and an index.
using Key = std::uint32_t;

constexpr int index_bits = 26;
constexpr Key index_mask = (Key(1) << index_bits) - 1;
constexpr Key created_bit = Key(1) << 30;

// Programs see handles as pointers. The library's own header makes them enumerations of the same size, which
// are passed in the same way and can be constants.
template <class Handle>
requires std::is_enum_v<Handle>
constexpr Key key_of(Handle handle)
{
    return static_cast<Key>(handle);
}

template <class Handle>
constexpr Handle handle_of(Key key)
{
    return static_cast<Handle>(key);
}

// The key of an object that the program created, given the null handle of its type.
constexpr Key created_key(Key null, Key index)
{
    Key type = 0;
    for (const Key each :
         {key_of(MPI_OP_NULL), key_of(MPI_COMM_NULL), key_of(MPI_GROUP_NULL), key_of(MPI_WIN_NULL),
          key_of(MPI_FILE_NULL), key_of(MPI_SESSION_NULL), key_of(MPI_MESSAGE_NULL), key_of(MPI_INFO_NULL),
          key_of(MPI_ERRHANDLER_NULL), key_of(MPI_REQUEST_NULL), key_of(MPI_DATATYPE_NULL)}) {
        type += each < null ? 1 : 0;
    }
    return created_bit | type << index_bits | (index & index_mask);
}

constexpr bool is_created(Key key)
{
    return (key & created_bit) != 0;
}

// Stands for every send that finished before its call returned.
constexpr auto finished_request = handle_of<MPI_Request>(0x1000 | key_of(MPI_REQUEST_NULL));

// The standard has MPI_Comm_toint and its siblings give a predefined handle's own value.
template <class Handle>
constexpr int to_fortran(Handle handle)
{
    return static_cast<int>(key_of(handle));
}

template <class Handle>
constexpr Handle from_fortran(int handle)
{
    return handle_of<Handle>(static_cast<Key>(handle));
}

// A status keeps its size in bytes in the first two of its private integers, and "cancelled" in the third.
inline Bytes size_in(const MPI_Status& status)
{
    Bytes size = 0;
    std::memcpy(&size, status.MPI_internal, sizeof size);
    return size;
}

inline bool is_cancelled(const MPI_Status& status)
{
    return status.MPI_internal[2] != 0;
}

inline void set_outcome(MPI_Status& status, Bytes size, bool cancelled)
{
    std::memcpy(status.MPI_internal, &size, sizeof size);
    status.MPI_internal[2] = cancelled ? 1 : 0;
}

} // namespace moor::mpi::abi
