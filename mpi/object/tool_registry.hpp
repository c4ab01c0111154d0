// Maps the tool interface's handles to what they stand for.
#pragma once

#include "mpi/object/failure.hpp"

#include <map>

namespace moor::mpi::tool {

// MPI_T's handles have pointer types, but Moor's are serial numbers, so that a stale handle is detected.
inline std::uintptr_t next_serial()
{
    static std::uintptr_t last = 0x1000; // above the predefined handles
    return ++last;
}

template <class Handle, class T, int InvalidHandle = MPI_T_ERR_INVALID_HANDLE>
struct Registry {
    Handle add(T value)
    {
        const auto handle = reinterpret_cast<Handle>(next_serial());
        entries.emplace(handle, std::move(value));
        return handle;
    }

    T& at(Handle handle)
    {
        const auto found = entries.find(handle);
        if (found == entries.end()) {
            reject(InvalidHandle, "the handle has been freed, or never existed");
        }
        return found->second;
    }

    void remove(Handle handle)
    {
        at(handle);
        entries.erase(handle);
    }

    std::map<Handle, T> entries;
};

// Never destroyed, because tools finish in their own exit handlers.
template <class T>
T& lasting()
{
    static auto* object = new T;
    return *object;
}

} // namespace moor::mpi::tool
