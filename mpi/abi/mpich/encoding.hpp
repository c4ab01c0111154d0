// What the bits of a handle and of a status mean in MPICH's binary interface.
#pragma once

#include "mpi/generated/constants.h"
#include "util/ids.hpp"

#include <cstdint>
#include <type_traits>

namespace moor::mpi::abi {

constexpr const char* description = "MPICH's binary interface";

// What MPI_Abi_get_version gives for a library that does not have the standard interface.
constexpr int version = -1;
constexpr int subversion = -1;

// A handle of any type as a number: two bits for its origin, four for its type, and an index.
using Key = std::uint32_t;

constexpr Key index_mask = (Key(1) << 26) - 1;
constexpr Key created_bits = Key(3) << 30;

constexpr Key key_of(int handle)
{
    return static_cast<Key>(handle);
}

// A file's handle has the type of a pointer, but is a key like the others.
constexpr Key key_of(MPI_File handle)
{
    return handle == nullptr ? 0 : static_cast<Key>(reinterpret_cast<std::uintptr_t>(handle));
}

template <class Handle>
constexpr Handle handle_of(Key key)
{
    if constexpr (std::is_pointer_v<Handle>) {
        return reinterpret_cast<Handle>(std::uintptr_t{key});
    } else {
        return static_cast<Handle>(key);
    }
}

// The key of an object that the program created, given the null handle of its type.
constexpr Key created_key(Key null, Key index)
{
    return created_bits | null | (index & index_mask);
}

constexpr bool is_created(Key key)
{
    return (key & created_bits) == created_bits;
}

// Stands for every send that finished before its call returned.
constexpr MPI_Request finished_request = 0x6c000001;

// Binaries built for MPICH convert handles with a cast, so Fortran's must be the same numbers.
// MPI_Comm_toint and its siblings give them too.
constexpr MPI_Fint to_fortran(int handle)
{
    return handle;
}

inline MPI_Fint to_fortran(MPI_File handle)
{
    return static_cast<MPI_Fint>(key_of(handle));
}

template <class Handle>
constexpr Handle from_fortran(MPI_Fint handle)
{
    return handle_of<Handle>(key_of(handle));
}

inline Bytes size_in(const MPI_Status& status)
{
    const Bytes high = static_cast<std::uint32_t>(status.count_hi_and_cancelled) >> 1;
    return high << 32 | static_cast<std::uint32_t>(status.count_lo);
}

inline bool is_cancelled(const MPI_Status& status)
{
    return (status.count_hi_and_cancelled & 1) != 0;
}

inline void set_outcome(MPI_Status& status, Bytes size, bool cancelled)
{
    status.count_lo = static_cast<int>(size);
    status.count_hi_and_cancelled = static_cast<int>((size >> 32) << 1 | (cancelled ? 1 : 0));
}

} // namespace moor::mpi::abi
