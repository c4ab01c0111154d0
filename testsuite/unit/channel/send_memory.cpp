// Where packets are kept until they are acknowledged, and where they land.
#include "channel/send_ring.hpp"
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <map>

using namespace moor;
using namespace moor::unit;

namespace {

RailModel quick_rail(Bytes send_memory)
{
    return {.latency = 1us, .speed = 10e9, .send_memory = send_memory};
}

// Rank 0 sends one message to each of the ranks from `first` on, and nothing comes back.
void send_rounds(MultirailCluster& cluster, Rank first, Rank end, int rounds, Bytes size)
{
    for (int round = 0; round < rounds; round++) {
        for (Rank to = first; to < end; to++) {
            cluster[0].send(to, size);
            cluster.run_for(20us);
        }
    }
}

std::uint64_t copies_made(MultirailCluster& cluster)
{
    return cluster[0].channel.traffic().replay_copies;
}

} // namespace

TEST(the_send_ring_never_touches_a_packet_in_flight_and_retires_each_kept_one_once)
{
    using Record = channel::SendRing::Record;
    for (unsigned seed = 1; seed <= 20; seed++) {
        std::minstd_rand random(seed);
        const os::Mapping memory = os::Mapping::anonymous(32 * KiB);
        channel::SendRing ring;
        ring.assign({memory.data(), std::size_t(memory.size())});
        channel::Peer peer;
        std::map<Record*, std::byte> kept;
        std::vector<std::pair<Record*, std::byte>> in_flight;
        const auto is_intact = [](Record& record, std::byte value) {
            return std::ranges::count(record.packet(), value) == record.size;
        };
        const auto retire = [&](Record& record) {
            EXPECT(!record.is_in_flight && is_intact(record, kept.at(&record)) && kept.erase(&record) == 1);
        };
        for (int count = 0; count < 500; count++) {
            const Bytes size = 1 + Bytes(random() % (random() % 4 == 0 ? 6 * KiB : 100));
            const bool has_room = ring.has_room(size) || ring.make_room(size, retire);
            EXPECT(has_room || in_flight.size() > 1);
            if (has_room) {
                const auto value = std::byte(count);
                std::fill_n(ring.draft().bytes(), size, value);
                Record& record = ring.commit(peer, size, random() % 2 == 0, random() % 3 == 0);
                EXPECT(record.bytes() + size <= memory.data() + memory.size());
                EXPECT(!record.is_kept() || kept.emplace(&record, value).second);
                if (record.is_in_flight) {
                    in_flight.emplace_back(&record, value);
                }
            }
            if (!in_flight.empty() && (!has_room || random() % 4 == 0)) {
                const auto done = in_flight.begin() + long(random() % in_flight.size());
                EXPECT(is_intact(*done->first, done->second));
                ring.on_sent(*done->first);
                in_flight.erase(done);
            }
        }
        ring.for_each([&](Record& record) { EXPECT(!record.is_kept() || kept.erase(&record) == 1); });
        EXPECT(kept.empty() && ring.has_in_flight() == !in_flight.empty());
    }
}

TEST(a_standby_costs_a_stream_no_copy)
{
    for (const Bytes size : {Bytes{8}, 7 * KiB}) {
        MultirailCluster cluster({2, 1, {quick_rail(size == 8 ? 64 * KiB : MiB), rdma_rail}});
        send_rounds(cluster, 1, 2, 1200, size);
        EXPECT(cluster.finish() && copies_made(cluster) == 0);
    }
}

TEST(peers_whose_acks_are_too_rare_for_the_send_ring_learn_to_send_more)
{
    MultirailCluster cluster({9, 1, {quick_rail(128 * KiB), rdma_rail}});
    send_rounds(cluster, 1, 9, 10, 7 * KiB);
    const std::uint64_t at_first = copies_made(cluster);
    send_rounds(cluster, 1, 9, 100, 7 * KiB);
    EXPECT(at_first >= 8 && copies_made(cluster) - at_first < 800 / 20 && cluster.finish());
}

TEST(sleeping_peers_whose_packets_stay_in_flight_hold_up_nobody_else)
{
    for (const bool has_standby : {false, true}) {
        const std::vector<RailModel> rails(has_standby ? 2 : 1, quick_rail(64 * KiB));
        MultirailCluster cluster({8, 1, rails});
        for (Rank sleeper = 1; sleeper < 7; sleeper++) {
            cluster.stop(sleeper, 10s); // so it accepts no connection
        }

        // The sleepers' packets lie all over the ring, with gaps that are too short for the last ones.
        for (int count = 0; count < 60; count++) {
            cluster[0].send(1 + count % 6, 500);
            send_rounds(cluster, 7, 8, 1, 3 * KiB);
        }
        send_rounds(cluster, 7, 8, 100, 7 * KiB);
        send_rounds(cluster, 7, 8, 100, 0);
        cluster.run_for(1s);
        EXPECT(cluster.counts.unfinished == 60);
        EXPECT(cluster.finish());
    }
}

TEST(a_busy_peer_writes_into_a_ring_and_never_over_a_packet_that_is_unread)
{
    for (unsigned seed = 1; seed <= 4; seed++) {
        const RailModel model = {.jitter = 1ms,
                                 .max_packet = 16 * KiB,
                                 .max_copied = 16 * KiB,
                                 .send_memory = 2 * MiB,
                                 .receive_rings = 1};
        MultirailCluster cluster({.ranks = 3, .rails = {model}, .seed = seed});
        std::minstd_rand random(seed);
        send_rounds(cluster, 1, 2, 50, 8);
        cluster.run_for(50ms);
        const long before = cluster.rail(0).counts.ring_writes;
        for (int count = 0; count < 400; count++) {
            cluster[0].send(1, Bytes(random() % 16000));
            cluster[2].send(1, 8); // too late for the only ring
        }
        EXPECT(cluster.finish());
        const long writes = cluster.rail(0).counts.ring_writes - before;
        EXPECT(writes >= 400 && writes < 410); // the rest are requests for acks
    }
}

TEST(peers_that_each_send_a_small_share_get_no_ring)
{
    constexpr int ranks = 41;
    MultirailCluster cluster({ranks, 1, {{.send_memory = 64 * KiB, .receive_rings = 16}}});
    for (int round = 0; round < 40; round++) {
        for (Rank from = 1; from < ranks; from++) {
            cluster[from].send(0, 8);
        }
        cluster.run_for(1ms);
    }
    EXPECT(cluster.counts.unfinished == 0 && cluster.rail(0).counts.ring_writes == 0);
}

TEST(copies_stay_within_their_bound_and_stopped_peers_hold_up_nobody_else)
{
    constexpr Bytes bound = 64 * KiB;
    constexpr Bytes ring = 16 * KiB;
    MultirailCluster cluster({6, 1, {quick_rail(ring), rdma_rail}, bound});
    cluster.connect_all();
    for (Rank to = 1; to < 6; to++) {
        cluster.stop(to, to < 5 ? 50s : 0s);
        for (int count = 0; count < 50; count++) {
            cluster[0].send(to, 4 * KiB);
        }
    }
    cluster.run_for(25s);
    const Bytes replay_bytes = cluster[0].channel.replay_bytes();
    EXPECT(replay_bytes >= bound / 2 && replay_bytes < bound + ring + 5 * 5 * KiB);
    EXPECT(cluster.counts.unfinished == 200);
    EXPECT(cluster.finish() && cluster[0].channel.replay_bytes() == 0 && cluster.repairs() == 0);
}
