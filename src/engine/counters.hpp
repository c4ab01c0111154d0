// The table of an engine's performance counters, which MPI_T shows.
#pragma once

#include <cstdint>
#include <span>

namespace moor::engine {

class Engine;

struct Counter {
    enum class Kind {
        total, // only grows
        level, // of a queue, now
        time,  // a total, in nanoseconds
    };

    const char* name;
    Kind kind;
    const char* help;
    std::uint64_t (*read)(const Engine&);
};

std::span<const Counter> counters();

} // namespace moor::engine
