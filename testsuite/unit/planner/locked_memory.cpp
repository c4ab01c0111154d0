// ofi_rxm's pools, which must fit the NIC and the limit on locked memory.
#include "diagnose/candidate_fault.hpp"
#include "plan/rxm_pools.hpp"
#include "testsuite/unit/planner/machines.hpp"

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
        const RxmPools pools = fit_rxm_pools(limit, peers, longest);

        const Bytes receives = Bytes{pools.receive_depth} * (pools.shares_receives ? 1 : pools.universe);
        EXPECT(receives + Bytes{pools.send_depth} * pools.universe <= longest);
        EXPECT(pools.universe >= std::min(peers, longest / 2 / 8));
        EXPECT(pools.buffer_size == fit_rxm_pools(limit, 1).buffer_size);
        EXPECT(!limit || pools.headroom == 0 ||
               static_cast<std::uint64_t>(pools.need + pools.headroom) <= *limit);
    }
}

TEST(a_soft_roce_queue_holds_127_peers_of_the_usual_depth)
{
    const RxmPools pools = fit_rxm_pools({}, 2, 32767);
    EXPECT(!pools.shares_receives && pools.send_depth == 128 && pools.universe == 127);
}

TEST(the_limits_that_distributions_set_are_enough_for_a_large_job)
{
    EXPECT(fit_rxm_pools(8 * MiB, 256).need <= 8 * MiB);
    EXPECT(fit_rxm_pools(64 * MiB, 4096).need <= 64 * MiB);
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
