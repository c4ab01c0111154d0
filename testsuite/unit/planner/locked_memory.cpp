// ofi_rxm's pools, which must fit the NIC and the limit on locked memory.
#include "diagnose/candidate_fault.hpp"
#include "plan/rxm_pools.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <bit>
#include <random>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;

TEST(the_completion_queue_fits_the_nic_and_buffers_depend_on_the_limit_alone)
{
    std::minstd_rand random(6);
    for (int count = 0; count < 2000; count++) {
        const LockLimit limit = count % 4 == 0 ? LockLimit() : std::uint64_t{64 * KiB} << random() % 20;
        const int peers = 1 + random() % (1 << random() % 18);
        const int longest = (1 << (12 + random() % 11)) - 1;
        const std::uint32_t depth = 64U << random() % 10;
        const std::uint32_t shared = random() % 2 == 0 ? 0 : 64U << random() % 10;
        const RxmPools pools =
            fit_rxm_pools(limit, peers, {1000, depth, std::uint32_t(longest), shared, shared});
        EXPECT(pools.send_depth <= int(depth) && pools.receive_depth <= int(depth));
        EXPECT(shared == 0 ? !pools.shares_receives : pools.receive_depth <= int(shared));

        const Bytes receives = Bytes{pools.receive_depth} * (pools.shares_receives ? 1 : pools.universe);
        EXPECT(receives + Bytes{pools.send_depth} * pools.universe <= longest);
        EXPECT(pools.universe >= std::min(peers, shared == 0 ? longest / (16 + 8) : longest / 2 / 8));
        EXPECT(pools.buffer_size == fit_rxm_pools(limit, 1).buffer_size);
        EXPECT(!limit || pools.headroom == 0 ||
               static_cast<std::uint64_t>(pools.need + pools.headroom) <= *limit);
    }
}

TEST(a_soft_roce_queue_holds_127_peers_of_the_usual_depth)
{
    const RxmPools pools = fit_rxm_pools({}, 2, {.max_cqe = 32767});
    EXPECT(!pools.shares_receives && pools.send_depth == 128 && pools.universe == 127);
}

// Counted from ofi_rxm and mlx5: pools of 1024 buffers with their headers, and a completion queue of 64-byte
// entries that has one more than was asked for, rounded up to a power of two.
TEST(up_to_ten_thousand_ranks_each_pins_under_64_mib_at_its_start_and_its_completion_queue_cannot_overrun)
{
    const NicLimits mlx5 = {131'072, 32'768, 4'194'303, 8'388'608, 32'767};
    const NicLimits irdma = {131'072, 4'063, 1'048'574, 0, 0};
    for (const NicLimits& nic : {mlx5, irdma}) {
        for (int ranks = 1; ranks <= 10'000; ranks++) {
            const RxmPools pools = fit_rxm_pools({}, ranks, nic);
            const int shared = pools.shares_receives ? pools.receive_depth : 0;
            const int per_peer = pools.send_depth + (pools.shares_receives ? 0 : pools.receive_depth);
            const Bytes entries = shared + Bytes{per_peer} * pools.universe;
            const Bytes buffers = Bytes{1024} * (2 + shared / 1024) * (pools.buffer_size + 512);
            const Bytes pinned = buffers + 2 * pools.packets * (16 * KiB) +
                                 64 * static_cast<Bytes>(std::bit_ceil<std::uint64_t>(entries + 1));
            if (pinned >= 64 * MiB || pinned != pools.at_start || pools.universe < ranks ||
                !pools.fits(nic) || pools.buffer_size != 16 * KiB) {
                ck_abort_msg("%d ranks pin %ld bytes for %d peers", ranks, long{pinned}, pools.universe);
            }
        }
    }
    EXPECT(fit_rxm_pools({}, 10'000, mlx5).at_start == 59 * MiB + 512 * KiB);
    EXPECT(fit_rxm_pools({}, 129, mlx5).shares_receives && !fit_rxm_pools({}, 129, mlx5).fits(irdma));
}

TEST(the_limits_that_distributions_set_are_enough_for_a_large_job)
{
    EXPECT(fit_rxm_pools(6 * MiB, 2).need <= 6 * MiB);
    EXPECT(fit_rxm_pools(8 * MiB, 256).need <= 8 * MiB);
    EXPECT(fit_rxm_pools(64 * MiB, 4096).need <= 64 * MiB);
}

TEST(rails_share_the_limit_and_leave_half_of_the_rest_for_their_pools_to_grow)
{
    for (const int rails : {1, 2, 4}) {
        const RxmPools pools = fit_rxm_pools(256 * MiB, 8, {}, rails);
        EXPECT(pools.headroom > 0 && rails * (pools.need + 2 * pools.headroom) <= 256 * MiB);
    }
    EXPECT(fit_rxm_pools(64 * MiB, 8, {}, 2).headroom ==
           fit_rxm_pools(64 * MiB, 8).headroom); // only one fits
    EXPECT_CONTAINS(lack_of_locked_memory("it", 8 * MiB, 4).seen, "needs more (at least 6 MiB for each NIC)");
}

TEST(a_timeout_under_rxm_is_attributed_to_the_one_node_with_an_rdma_nic_and_small_buffers)
{
    Job job = infiniband_cluster().job();
    const auto diagnosis = [&](const char* provider) {
        return diagnose_lock_limits(job, {provider, "ib0", {{NodeId{0}, {}, {timeout_probe()}}}})
            .value_or(Finding{})
            .seen;
    };
    job.nodes[0].lock_limit = job.nodes[1].lock_limit = 8 * MiB;
    EXPECT_TEXT(diagnosis("verbs;ofi_rxm"), "");
    for (Interface& interface : job.nodes[0].interfaces) {
        interface.device.reset();
    }
    EXPECT_CONTAINS(diagnosis("tcp;ofi_rxm"), "a rank on n2 may lock only 8 MiB of memory, and needs 64 MiB");
    EXPECT_TEXT(diagnosis("net"), "");
}
