// Checks the messages and bytes that the collectives send against the known bounds.
#include "coll/context_id.hpp"
#include "coll/tree.hpp"
#include "testsuite/unit/coll/cost_meter.hpp"

#include <set>

using namespace moor;
using namespace moor::unit;

namespace {

// Not a power of two, which is the harder case.
constexpr Rank many = 100;
constexpr Count log_many = 7;

// `least` is the algorithm's theoretical volume. Headers may add a little.
void expect_volume(Bytes actual, Bytes least)
{
    ck_assert_msg(actual >= least && actual <= least + least / 16, "%ld bytes, not about %ld", actual, least);
}

} // namespace

TEST(for_small_data_a_rank_sends_a_logarithmic_number_of_messages)
{
    const auto packets = [](const Collective& collective) {
        return cost_of(in_blocks(many, 1), 1, many, collective).packets;
    };
    ck_assert_int_eq(packets(collective::barrier), log_many);
    ck_assert_int_eq(packets(collective::broadcast), 2);
    ck_assert_int_eq(packets(collective::scatter), 2);
    ck_assert_int_eq(packets(collective::scatterv), 2);
    ck_assert_int_eq(packets(collective::gather), 1);
    ck_assert_int_eq(packets(collective::reduce), 1);
    ck_assert_int_eq(packets(collective::allreduce), log_many);
    ck_assert_int_eq(packets(collective::alltoall), log_many);
    ck_assert_int_eq(packets(collective::scan), log_many);
    ck_assert_int_le(packets(collective::allgather), 2 * log_many);
    ck_assert_int_le(packets(collective::reduce_scatter), 2 * log_many);
}

TEST(for_small_data_the_rounds_are_logarithmic)
{
    const auto rounds = [](const Collective& collective) {
        return cost_of(in_blocks(many, 1), 1, many, collective).rounds;
    };
    ck_assert_int_eq(rounds(collective::barrier), log_many);
    for (const Collective& collective :
         {collective::broadcast, collective::reduce, collective::gather, collective::scatter,
          collective::allreduce, collective::alltoall, collective::allgather, collective::scan}) {
        ck_assert_int_le(rounds(collective), log_many + 1);
    }
}

TEST(for_large_data_what_a_rank_sends_does_not_grow_with_the_ranks)
{
    constexpr Rank ranks = 24;
    constexpr Bytes block = 96 * KiB;
    const auto bytes = [](const Collective& collective, Bytes size, Count blocks) {
        return cost_of(in_blocks(ranks, 1), size / 8, blocks, collective).bytes;
    };
    expect_volume(bytes(collective::broadcast, ranks * block, 1), 2 * ranks * block);
    expect_volume(bytes(collective::reduce, ranks * block, 1), ranks * block);
    expect_volume(bytes(collective::scan, ranks * block, 1), ranks * block);
    expect_volume(bytes(collective::allreduce, ranks * block, 1), 2 * (ranks - 1) * block);
    expect_volume(bytes(collective::reduce_scatter, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(collective::allgather, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(collective::alltoall, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(collective::gather, block, ranks), block);
}

TEST(the_network_carries_what_one_rank_on_each_node_would_send)
{
    constexpr Rank nodes = 4;
    Placement cyclic(24);
    for (Rank rank = 0; rank < 24; rank++) {
        cyclic[rank] = rank % nodes;
    }
    for (const Collective& collective : {collective::broadcast, collective::reduce, collective::gather,
                                         collective::scatter, collective::gatherv, collective::scatterv}) {
        ck_assert_int_eq(cost_of(cyclic, 1, 24, collective).network_packets, nodes - 1);
    }
    for (const Collective& collective : {collective::barrier, collective::allreduce, collective::alltoall}) {
        ck_assert_int_eq(cost_of(cyclic, 1, 24, collective).network_packets, nodes * 2);
    }
    constexpr Bytes size = 256 * KiB;
    expect_volume(cost_of(cyclic, size / 8, 1, collective::broadcast).network_bytes, (nodes - 1) * size);
    expect_volume(cost_of(cyclic, size / 8, 1, collective::allreduce).network_bytes, 2 * (nodes - 1) * size);
    expect_volume(cost_of(cyclic, 4 * KiB, 24, collective::allgather).network_bytes, nodes * 23 * 32 * KiB);
    expect_volume(cost_of(cyclic, 4 * KiB, 24, collective::reduce_scatter).network_bytes,
                  (nodes - 1) * 24 * 32 * KiB);

    // Three leaders send to the next, and two to the next but one.
    ck_assert_int_eq(cost_of(in_blocks(24, 6), 1, 1, collective::scan).network_packets, 5);
}

TEST(a_very_long_vector_enters_and_leaves_each_node_once_and_arrives_whole)
{
    constexpr Count count = 4 * MiB / 8 + 5;
    for (const Placement& placement : {in_blocks(5, 1), Placement{0, 1, 0, 2, 1, 3}}) {
        constexpr Rank root = 4;
        SimulatedJob job(placement, {});
        const Values values = job.random_values(count);
        std::vector<Values> copies(job.size(), Values(count));
        copies[root] = values;
        job.run([&](Rank process, coll::Exchange& exchange) {
            return coll::broadcast(exchange, datatype::plain_bytes(copies[process].data(), 8 * count), root);
        });
        for (Rank process = 0; process < job.size(); process++) {
            EXPECT(copies[process] == values);
            EXPECT(job.cluster[process].traffic().network_bytes() < 9 * count);
        }

        Values sums(count);
        job.run([&](Rank process, coll::Exchange& exchange) {
            const coll::Operands operands = {values.data(), process == root ? sums.data() : nullptr, count};
            return coll::reduce(exchange, operands, counted_sum, root);
        });
        for (Count index = 0; index < count; index++) {
            EXPECT(sums[index] == values[index] * job.size());
        }
    }
}

TEST(a_reduce_scatter_with_one_share_still_goes_in_whole_segments)
{
    constexpr Rank ranks = 16;
    constexpr Count count = 300'000; // two segments
    std::vector<Count> shares(ranks);
    shares[5] = count;
    const Cost cost = cost_of(in_blocks(ranks, ranks), count, 1, [&](auto& exchange, auto& given) {
        return coll::reduce_scatter(exchange, given.operands, shares, counted_sum);
    });

    // Each segment takes four rounds, with up to two RTS and two FIN packets in each.
    ck_assert_int_le(cost.packets, 2 * 4 * 4);
}

TEST(a_tree_is_no_deeper_than_the_logarithm_of_its_ranks)
{
    for (const Rank size : {2, 3, 5, 8, 33, 100}) {
        SimulatedJob job(in_blocks(size, 1), {});
        for (Rank root = 0; root < size; root++) {
            for (Rank rank = 0; rank < size; rank++) {
                int depth = 0;
                for (Rank above = rank; above != root; depth++) {
                    above = coll::intra_tree(job.comms[above], root, nullptr).parent;
                }
                EXPECT(depth <= static_cast<int>(std::bit_width(static_cast<unsigned>(size - 1))));
            }
        }
    }
}

TEST(derived_contexts_differ_with_the_members_their_order_the_parent_and_the_purpose)
{
    SimulatedJob job(in_blocks(3, 3), {});
    const comm::Group forwards(PeerId(0), 2);
    const comm::Group longer(PeerId(0), 3);
    comm::Group backwards(PeerId(1), 1);
    backwards.append(PeerId(0));

    std::set<std::pair<std::uint64_t, std::uint64_t>> contexts;
    for (const comm::Group* group : {&forwards, &longer, &std::as_const(backwards)}) {
        for (const engine::Context parent : {engine::Context{1, 0}, engine::Context{1, 4}}) {
            for (const char* purpose : {"a", "b"}) {
                const engine::Context context =
                    coll::derived_context(job.cluster[0], *group, parent, purpose);
                EXPECT(context == coll::derived_context(job.cluster[1], *group, parent, purpose));
                contexts.emplace(context.origin, context.serial);
            }
        }
    }
    EXPECT(contexts.size() == 12);
}

#ifndef __SANITIZE_ADDRESS__
// Memory that has gone back to the kernel comes back as zeros, and without its registration.
TEST(large_scratch_keeps_its_pages_from_one_collective_to_the_next)
{
    {
        const coll::Scratch first(40 * MiB);
        const coll::Scratch second(40 * MiB);
        EXPECT(first.data() != second.data());
        first.data()[MiB] = std::byte{7};
    }
    EXPECT(coll::Scratch(35 * MiB).data()[MiB] == std::byte{7});
}
#endif
