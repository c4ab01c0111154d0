// What the collectives send, against the known bounds.
#include "coll/context_id.hpp"
#include "coll/tree.hpp"
#include "testsuite/unit/coll/operands.hpp"

#include <set>

using namespace moor;
using namespace moor::unit;

namespace {

// Not a power of two, which is the harder case.
constexpr Rank many = 100;
constexpr Count log_many = 7;

// `least` is the volume that the algorithm is designed for; headers may add a little.
void expect_volume(Bytes actual, Bytes least)
{
    ck_assert_msg(actual >= least && actual <= least + least / 16, "%ld bytes, not about %ld", actual, least);
}

} // namespace

TEST(for_small_data_a_rank_sends_a_logarithmic_number_of_messages)
{
    const auto packets = [](const Subject& subject) {
        return cost_of(in_blocks(many, 1), 1, many, subject).packets;
    };
    ck_assert_int_eq(packets(subject::barrier), log_many);
    ck_assert_int_eq(packets(subject::broadcast), 2);
    ck_assert_int_eq(packets(subject::scatter), 2);
    ck_assert_int_eq(packets(subject::scatterv), 2);
    ck_assert_int_eq(packets(subject::gather), 1);
    ck_assert_int_eq(packets(subject::reduce), 1);
    ck_assert_int_eq(packets(subject::allreduce), log_many);
    ck_assert_int_eq(packets(subject::alltoall), log_many);
    ck_assert_int_eq(packets(subject::scan), log_many);
    ck_assert_int_le(packets(subject::allgather), 2 * log_many);
    ck_assert_int_le(packets(subject::reduce_scatter), 2 * log_many);
}

TEST(for_small_data_the_rounds_are_logarithmic)
{
    const auto rounds = [](const Subject& subject) {
        return cost_of(in_blocks(many, 1), 1, many, subject).rounds;
    };
    ck_assert_int_eq(rounds(subject::barrier), log_many);
    for (const Subject& subject :
         {subject::broadcast, subject::reduce, subject::gather, subject::scatter, subject::allreduce,
          subject::alltoall, subject::allgather, subject::scan}) {
        ck_assert_int_le(rounds(subject), log_many + 1);
    }
}

TEST(for_large_data_what_a_rank_sends_does_not_grow_with_the_ranks)
{
    constexpr Rank ranks = 24;
    constexpr Bytes block = 96 * KiB;
    const auto bytes = [](const Subject& subject, Bytes size, Count blocks) {
        return cost_of(in_blocks(ranks, 1), size / 8, blocks, subject).bytes;
    };
    expect_volume(bytes(subject::broadcast, ranks * block, 1), 2 * ranks * block);
    expect_volume(bytes(subject::reduce, ranks * block, 1), ranks * block);
    expect_volume(bytes(subject::scan, ranks * block, 1), ranks * block);
    expect_volume(bytes(subject::allreduce, ranks * block, 1), 2 * (ranks - 1) * block);
    expect_volume(bytes(subject::reduce_scatter, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(subject::allgather, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(subject::alltoall, block, ranks), (ranks - 1) * block);
    expect_volume(bytes(subject::gather, block, ranks), block);
}

TEST(the_network_carries_what_one_rank_on_each_node_would_send)
{
    constexpr Rank nodes = 4;
    Placement dealt(24);
    for (Rank rank = 0; rank < 24; rank++) {
        dealt[rank] = rank % nodes;
    }
    for (const Subject& subject : {subject::broadcast, subject::reduce, subject::gather, subject::scatter,
                                   subject::gatherv, subject::scatterv}) {
        ck_assert_int_eq(cost_of(dealt, 1, 24, subject).network_packets, nodes - 1);
    }
    for (const Subject& subject : {subject::barrier, subject::allreduce, subject::alltoall}) {
        ck_assert_int_eq(cost_of(dealt, 1, 24, subject).network_packets, nodes * 2);
    }
    constexpr Bytes size = 256 * KiB;
    expect_volume(cost_of(dealt, size / 8, 1, subject::broadcast).network_bytes, (nodes - 1) * size);
    expect_volume(cost_of(dealt, size / 8, 1, subject::allreduce).network_bytes, 2 * (nodes - 1) * size);
    expect_volume(cost_of(dealt, 4 * KiB, 24, subject::allgather).network_bytes, nodes * 23 * 32 * KiB);
    expect_volume(cost_of(dealt, 4 * KiB, 24, subject::reduce_scatter).network_bytes,
                  (nodes - 1) * 24 * 32 * KiB);

    // Three leaders send to the next, and two to the next but one.
    ck_assert_int_eq(cost_of(in_blocks(24, 6), 1, 1, subject::scan).network_packets, 5);
}

TEST(a_very_long_vector_enters_and_leaves_each_node_once_and_arrives_whole)
{
    constexpr Count count = 4 * MiB / 8 + 5;
    for (const Placement& placement : {in_blocks(5, 1), Placement{0, 1, 0, 2, 1, 3}}) {
        constexpr Rank root = 4;
        Party party(placement, {});
        const Values values = party.random_values(count);
        std::vector<Values> copies(party.size(), Values(count));
        copies[root] = values;
        party.run([&](Rank process, coll::Exchange& exchange) {
            return coll::broadcast(exchange, datatype::plain_bytes(copies[process].data(), 8 * count), root);
        });
        for (Rank process = 0; process < party.size(); process++) {
            EXPECT(copies[process] == values);
            EXPECT(party.cluster[process].traffic().network_bytes() < 9 * count);
        }

        Values sums(count);
        party.run([&](Rank process, coll::Exchange& exchange) {
            const coll::Operands operands = {values.data(), process == root ? sums.data() : nullptr, count};
            return coll::reduce(exchange, operands, counted_sum, root);
        });
        for (Count index = 0; index < count; index++) {
            EXPECT(sums[index] == values[index] * party.size());
        }
    }
}

TEST(a_reduce_scatter_with_one_share_still_goes_in_whole_segments)
{
    constexpr Rank ranks = 16;
    constexpr Count count = 300'000; // two segments
    std::vector<Count> shares(ranks);
    shares[5] = count;
    const Cost cost = cost_of(in_blocks(ranks, ranks), count, 1, [&](auto& exchange, auto& with) {
        return coll::reduce_scatter(exchange, with.operands, shares, counted_sum);
    });

    // Four rounds for each, with up to two messages to send and two to answer.
    ck_assert_int_le(cost.packets, 2 * 4 * 4);
}

TEST(a_tree_is_no_deeper_than_the_logarithm_of_its_ranks)
{
    for (const Rank size : {2, 3, 5, 8, 33, 100}) {
        Party party(in_blocks(size, 1), {});
        for (Rank root = 0; root < size; root++) {
            for (Rank rank = 0; rank < size; rank++) {
                int depth = 0;
                for (Rank above = rank; above != root; depth++) {
                    above = coll::local_tree(party.teams[above], root, nullptr).parent;
                }
                EXPECT(depth <= static_cast<int>(std::bit_width(static_cast<unsigned>(size - 1))));
            }
        }
    }
}

TEST(meeting_places_differ_with_the_members_their_order_the_parent_and_the_purpose)
{
    Party party(in_blocks(3, 3), {});
    const comm::Group forwards(PeerId(0), 2);
    const comm::Group longer(PeerId(0), 3);
    comm::Group backwards(PeerId(1), 1);
    backwards.append(PeerId(0));

    std::set<std::pair<std::uint64_t, std::uint64_t>> places;
    for (const comm::Group* group : {&forwards, &longer, &std::as_const(backwards)}) {
        for (const engine::Context parent : {engine::Context{1, 0}, engine::Context{1, 4}}) {
            for (const char* purpose : {"a", "b"}) {
                const engine::Context place =
                    coll::derived_context(party.cluster[0], *group, parent, purpose);
                EXPECT(place == coll::derived_context(party.cluster[1], *group, parent, purpose));
                places.emplace(place.origin, place.serial);
            }
        }
    }
    EXPECT(places.size() == 12);
}
