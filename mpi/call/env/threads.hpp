// The levels of thread support, by the names that info objects use for them.
#pragma once

#include "mpi/abi/abi.hpp"

#include <array>
#include <string_view>

namespace moor::mpi {

struct ThreadLevel {
    int value;
    std::string_view name;
};

// In ascending order.
constexpr std::array<ThreadLevel, 4> thread_levels = {{
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
}};

// The least level that is at least `required`, or else the highest.
constexpr ThreadLevel thread_level_for(int required)
{
    for (const ThreadLevel& level : thread_levels) {
        if (level.value >= required) {
            return level;
        }
    }
    return thread_levels.back();
}

} // namespace moor::mpi
