// Fitting the pools of verbs;ofi_rxm to the card and to the limit on locked memory.
//
// ofi_rxm locks two pools of 1024 buffers. Each connection takes its receives from one of them, which grows
// a whole pool at a time, unless all share one receive queue. Its completion queue has an entry for every
// send and receive of a whole "universe" of peers, whatever the card can hold.
#pragma once

#include "plan/fault_table.hpp"
#include "util/ids.hpp"

namespace moor::plan {

// The hard RLIMIT_MEMLOCK. None if it is unlimited.
using LockLimit = std::optional<std::uint64_t>;

struct RxmPools {
    Bytes buffer_size = 0; // ofi_rxm refuses a peer that has another, so it depends on the limit alone
    bool shares_receives = false;
    int receive_depth = 0;
    int send_depth = 0;
    int universe = 0;
    int packets = 0; // the link's own buffers, for each direction

    // What all of that locks, and how much of the program's memory may be registered besides.
    Bytes need = 0;
    Bytes headroom = INT64_MAX;
};

RxmPools fit_rxm_pools(LockLimit limit, int peers, int longest_queue = INT32_MAX);

// Below this limit the buffers are small, and messages of a few KiB are slower.
constexpr Bytes limit_for_full_buffers = 64 * MiB;

// "64 KiB", "5.9 MiB" or "unlimited".
std::string describe_limit(LockLimit limit);

// For ranks that could not lock what they need. `who` is such as "a rank on n2".
Finding lack_of_locked_memory(std::string_view who, std::uint64_t limit, int peers);

// For nodes of which only some have small buffers.
Finding unequal_locked_memory(std::string_view poor_nodes, std::uint64_t limit);

} // namespace moor::plan
