#include "plan/rxm_pools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace moor::plan {
namespace {

constexpr Bytes full_buffer = 16 * KiB;
constexpr Bytes small_buffer = 2 * KiB;
constexpr int buffers_per_pool = 1024;
constexpr Bytes buffer_overhead = 512;

// The bytes that mlx5 pins for one entry of each kind of queue.
constexpr Bytes completion_entry = 64;
constexpr Bytes send_entry = 512;

constexpr int min_send_depth = 8;
constexpr int min_receive_depth = 16; // flow control returns credits after half of the receives

// The peers for which the completion queue has room even in a small job, if that takes no larger queue than
// is allowed below. They are for ranks that are spawned or connect later.
constexpr int ample_universe = 1024;
constexpr int tight_universe = 24;

// A receive queue for each connection is faster than a shared one, but takes 2 MiB for each peer.
constexpr int max_peers_for_own_receives = 128;
constexpr Bytes limit_for_own_receives = 1024 * MiB;

// The longest completion queues that are worth their memory: 16 MiB, or 8 MiB beside the second pool of a
// shared receive queue. mlx5 adds one entry, and rounds up to a power of two.
constexpr Bytes completions_with_own_receives = (1 << 18) - 1;
constexpr Bytes completions_with_shared_receives = (1 << 17) - 1;

Bytes receives_for(const RxmPools& pools, int peers)
{
    return Bytes{pools.receive_depth} * (pools.shares_receives ? 1 : peers);
}

Bytes pinned_for(const RxmPools& pools, int connections)
{
    const Bytes receive_pools =
        (std::max<Bytes>(receives_for(pools, connections), 1) - 1) / buffers_per_pool + 1;
    const auto entries =
        static_cast<Bytes>(std::bit_ceil<std::uint64_t>(pools.completions(pools.universe) + 1));
    return buffers_per_pool * (1 + receive_pools) * (pools.buffer_size + buffer_overhead) +
           2 * pools.packets * full_buffer + entries * completion_entry +
           Bytes{connections} * pools.send_depth * send_entry;
}

void fit_receives(RxmPools& pools, Bytes room, int peers, const NicLimits& nic)
{
    const bool is_ample = room >= limit_for_own_receives;
    if (is_ample && peers <= max_peers_for_own_receives && pools.completions(peers) <= nic.max_cqe) {
        return;
    }
    if (nic.max_srq > 0 && nic.max_srq_wr > 0) {
        pools.shares_receives = true; // half a pool is left for unexpected messages
        pools.receive_depth = static_cast<int>(std::min<Bytes>(
            {(is_ample ? 3 : 1) * buffers_per_pool / 2, nic.max_cqe / 2, nic.max_qp_wr, nic.max_srq_wr}));
        return;
    }
    const Bytes most = std::min<Bytes>({Bytes{max_peers_for_own_receives} * default_rxm_depth,
                                        nic.max_cqe / 2, room / 4 / (pools.buffer_size + buffer_overhead)});
    while (pools.receive_depth / 2 >= min_receive_depth && receives_for(pools, peers) > most) {
        pools.receive_depth /= 2;
    }
}

} // namespace

Bytes RxmPools::completions(int peers) const
{
    return receives_for(*this, peers) + Bytes{send_depth} * peers;
}

// libfabric holds any receive queue to the depth of a shared one, if the NIC has those.
bool RxmPools::fits(const NicLimits& nic) const
{
    const bool has_shared = nic.max_srq > 0 && nic.max_srq_wr > 0;
    return (has_shared || !shares_receives) && Bytes{std::max(send_depth, receive_depth)} <= nic.max_qp_wr &&
           (nic.max_srq_wr == 0 || Bytes{receive_depth} <= nic.max_srq_wr) &&
           completions(universe) <= nic.max_cqe;
}

RxmPools fit_rxm_pools(LockLimit limit, int peers, const NicLimits& nic, int rails)
{
    const Bytes room = std::min<std::uint64_t>(limit.value_or(INT64_MAX), INT64_MAX);
    const bool is_full = room >= limit_for_full_buffers;
    const int depth = static_cast<int>(std::clamp<Bytes>(nic.max_qp_wr, 1, default_rxm_depth));
    RxmPools pools = {.buffer_size = is_full ? full_buffer : small_buffer,
                      .receive_depth = nic.max_srq_wr > 0
                                           ? static_cast<int>(std::min<Bytes>(depth, nic.max_srq_wr))
                                           : depth,
                      .send_depth = depth,
                      .packets = is_full ? 64 : 16};
    fit_receives(pools, room, peers, nic);

    const Bytes longest =
        std::min<Bytes>(nic.max_cqe, pools.shares_receives ? completions_with_shared_receives
                                                           : completions_with_own_receives);
    const auto queues = [&] { return Bytes{peers} * pools.send_depth * (send_entry + completion_entry); };
    while (pools.send_depth / 2 >= min_send_depth &&
           (pools.completions(peers) > longest || queues() > room / 8)) {
        pools.send_depth /= 2;
    }
    const auto peers_within = [&](Bytes entries) {
        return (entries - pools.completions(0)) / (pools.completions(1) - pools.completions(0));
    };
    const Bytes spare = std::min<Bytes>(room >= limit_for_own_receives ? ample_universe : tight_universe,
                                        peers_within(longest));
    pools.universe = static_cast<int>(std::min(std::max<Bytes>(peers, spare), peers_within(nic.max_cqe)));

    pools.at_start = pinned_for(pools, 0);
    pools.need = pinned_for(pools, peers);
    if (limit) {
        const Bytes sharers = std::clamp<Bytes>(room / pools.need, 1, rails); // more could not be opened
        pools.headroom = std::max<Bytes>(room / sharers - pools.need, 0) / 2; // the pools may have to grow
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
    finding.seen = fmt::format("{} may lock only {} of memory, and needs {}", who, describe_limit(limit),
                               static_cast<std::uint64_t>(need) > limit
                                   ? describe_limit(need)
                                   : fmt::format("more (at least {} for each NIC)", describe_limit(need)));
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
