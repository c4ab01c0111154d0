// MPI_IN_PLACE and its like are variables in Fortran, known only by their addresses. Those of mpif.h and
// `use mpi` are in common blocks, of which each shared object may have a copy. The loader binds all to one
// copy only if that is in the global scope, and Python, for one, opens each module in a scope of its own.
#pragma once

#include <cstdint>

namespace moor::fortran {

namespace detail {

// Where there may be a copy that this library is not bound to. In a program that was linked with the library,
// that is only the library itself, to which RTLD_DEEPBIND binds a module. Otherwise it is anywhere.
inline constinit std::uintptr_t copies_start = 0;
inline constinit std::uintptr_t copies_size = UINTPTR_MAX;

const void* search_copies(const void* address);

} // namespace detail

// For an address in any loaded copy of a sentinel, returns the copy that arguments.hpp names. Any other
// address is returned unchanged.
inline const void* canonical_address(const void* address)
{
    if (reinterpret_cast<std::uintptr_t>(address) - detail::copies_start < detail::copies_size) [[unlikely]] {
        return detail::search_copies(address);
    }
    return address;
}

} // namespace moor::fortran
