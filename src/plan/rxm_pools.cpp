#include "plan/rxm_pools.hpp"

#include <fmt/core.h>

namespace moor::plan {
namespace {

constexpr Bytes full_buffer = 16 * KiB;
constexpr Bytes small_buffer = 2 * KiB;
constexpr int buffers_per_pool = 1024;
constexpr Bytes buffer_overhead = 512;

// The bytes that mlx5 pins for one entry of each kind of queue.
constexpr Bytes completion_entry = 64;
constexpr Bytes send_entry = 512;

constexpr int default_depth = 128;
constexpr int min_depth = 8;
constexpr int default_universe = 1024;
constexpr int min_universe = 32; // leaves room for ranks that are spawned or connect later

// A receive queue for each connection is faster than a shared one, but takes 2 MiB for each peer.
constexpr int max_peers_for_own_receives = 128;
constexpr Bytes limit_for_own_receives = 1024 * MiB;

Bytes entries_for(const RxmPools& pools, int peers)
{
    return Bytes{pools.receive_depth} * (pools.shares_receives ? 1 : peers) + Bytes{pools.send_depth} * peers;
}

} // namespace

RxmPools fit_rxm_pools(LockLimit limit, int peers, int longest_queue)
{
    const Bytes room = std::min<std::uint64_t>(limit.value_or(INT64_MAX), INT64_MAX);
    const bool is_ample = room >= limit_for_own_receives;
    const bool is_full = room >= limit_for_full_buffers;
    RxmPools pools = {.buffer_size = is_full ? full_buffer : small_buffer,
                      .receive_depth = default_depth,
                      .send_depth = default_depth,
                      .packets = is_full ? 64 : 16};

    if (!is_ample || peers > max_peers_for_own_receives || entries_for(pools, peers) > longest_queue) {
        pools.shares_receives = true; // with half a pool, the other half is left for unexpected messages
        pools.receive_depth =
            std::min(is_ample ? 4 * buffers_per_pool : buffers_per_pool / 2, longest_queue / 2);
    }
    const auto queues = [&] { return Bytes{peers} * pools.send_depth * (send_entry + completion_entry); };
    while (pools.send_depth > min_depth &&
           (entries_for(pools, peers) > longest_queue || queues() > room / 8)) {
        pools.send_depth /= 2;
    }
    const Bytes fixed = entries_for(pools, 0);
    pools.universe = std::min<Bytes>(std::max(peers, is_ample ? default_universe : min_universe),
                                     (longest_queue - fixed) / (entries_for(pools, 1) - fixed));

    const Bytes receives = Bytes{pools.receive_depth} * (pools.shares_receives ? 1 : peers);
    const Bytes buffers = buffers_per_pool * (1 + (receives + buffers_per_pool - 1) / buffers_per_pool);
    pools.need = buffers * (pools.buffer_size + buffer_overhead) + 2 * pools.packets * full_buffer +
                 entries_for(pools, pools.universe) * completion_entry +
                 Bytes{peers} * pools.send_depth * send_entry;
    if (limit) {
        pools.headroom = std::max<Bytes>(room - pools.need, 0) / 2; // the pools may have to grow
    }
    return pools;
}

std::string describe_limit(LockLimit limit)
{
    if (!limit) {
        return "unlimited";
    }
    const auto tenths = *limit * 10 / MiB; // rounded down, so that too little never reads as enough
    return *limit < MiB ? fmt::format("{} KiB", *limit / KiB)
                        : fmt::format("{:g} MiB", static_cast<double>(tenths) / 10);
}

Finding lack_of_locked_memory(std::string_view who, std::uint64_t limit, int peers)
{
    Finding finding = describe_fault({FaultSource::fabric, ENOMEM});
    const Bytes need = (fit_rxm_pools(limit, peers).need + MiB - 1) / MiB * MiB;
    finding.seen =
        fmt::format("{} may lock only {} of memory, and needs {}{}", who, describe_limit(limit),
                    static_cast<std::uint64_t>(need) > limit ? "" : "more than ", describe_limit(need));
    return finding;
}

Finding unequal_locked_memory(std::string_view limited_nodes, std::uint64_t limit)
{
    return {
        fmt::format("a rank on {} may lock only {} of memory, and needs {} for buffers like the other nodes'",
                    limited_nodes, describe_limit(limit), describe_limit(limit_for_full_buffers)),
        fmt::format("slurmd on {} was started with a lower limit on locked memory (ulimit -l)",
                    limited_nodes),
        fmt::format("{}; until then, FI_OFI_RXM_BUFFER_SIZE={} gives all nodes small buffers",
                    describe_fault({FaultSource::fabric, ENOMEM}).advice, small_buffer)};
}

} // namespace moor::plan
