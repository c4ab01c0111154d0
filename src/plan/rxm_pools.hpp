// Sizes the buffer pools and queues of verbs;ofi_rxm to fit the NIC and the limit on locked memory.
//
// ofi_rxm pins two pools of 1024 buffers. Each connection takes its receive buffers from one of them, unless
// all connections share one receive queue, and that pool grows by 1024 buffers at a time. The completion
// queue has an entry for every send and receive of FI_UNIVERSE_SIZE peers, even if the NIC cannot hold that
// many. Nothing else keeps it from overrunning, so it is made smaller only by making those queues shorter.
#pragma once

#include "plan/fault_table.hpp"
#include "plan/nic_limits.hpp"
#include "util/ids.hpp"

namespace moor::plan {

// The hard RLIMIT_MEMLOCK. None if it is unlimited.
using LockLimit = std::optional<std::uint64_t>;

// Of each connection's send queue and receive queue.
constexpr int default_rxm_depth = 128;

struct RxmPools {
    Bytes buffer_size = 0; // ofi_rxm refuses a peer with another size, so only the limit decides it
    bool shares_receives = false;
    int receive_depth = 0;
    int send_depth = 0;
    int universe = 0; // less than the job's size only if the NIC's completion queue is too short
    int packets = 0;  // the link's own buffers, for each direction

    // The memory that all of the above pins: before the first connection, and with one to every peer.
    Bytes at_start = 0;
    Bytes need = 0;
    Bytes headroom = INT64_MAX; // how much of the program's memory each rail may register besides

    // The length of the completion queue for this many peers.
    Bytes completions(int peers) const;
    bool fits(const NicLimits& nic) const;
};

// Each of the `rails` has pools of its own, and they share the limit.
RxmPools fit_rxm_pools(LockLimit limit, int peers, const NicLimits& nic = {}, int rails = 1);

// Below this limit the buffers are small, and messages of a few KiB are slower.
constexpr Bytes limit_for_full_buffers = 64 * MiB;

// "64 KiB", "5.9 MiB" or "unlimited".
std::string describe_limit(LockLimit limit);

// For ranks that could not lock what they need. `who` is such as "a rank on n2".
Finding lack_of_locked_memory(std::string_view who, std::uint64_t limit, int peers);

// For a job in which only `limited_nodes` have small buffers, so that ofi_rxm cannot connect them to the
// other nodes.
Finding unequal_locked_memory(std::string_view limited_nodes, std::uint64_t limit);

} // namespace moor::plan
