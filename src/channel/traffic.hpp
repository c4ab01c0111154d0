// Counters of what a channel has sent.
#pragma once

#include "util/ids.hpp"

#include <array>
#include <cstdint>
#include <numeric>

namespace moor::channel {

struct Traffic {
    std::uint64_t shm_packets = 0;
    std::uint64_t shm_bytes = 0;
    std::uint64_t network_packets = 0;
    std::uint64_t network_accesses = 0; // RMA operations and atomics
    std::uint64_t atomic_reads = 0;     // those of them with which a rank may be polling
    std::uint64_t replay_copies = 0;    // packets that had to be copied to be kept for replay
    std::array<std::uint64_t, max_rails> rail_bytes = {};

    std::uint64_t network_bytes() const { return std::reduce(rail_bytes.begin(), rail_bytes.end()); }
};

} // namespace moor::channel
