// Delivery through faults. The cluster's clients check order, every byte, and the return of their buffers.
#include "channel/failover.hpp"

#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

constexpr int schedules = 5000;
constexpr int faulty_steps = 100;

// The hub may hear of a cut at once, late, or never. Every cut is repaired in the end.
void schedule_fault(MultirailCluster& cluster, int ranks, std::minstd_rand& random)
{
    const auto below = [&](int limit) { return int(random() % limit); };
    const Rank rank = below(ranks);
    const int rail = below(cluster.rail_count());
    const int start = below(faulty_steps);
    const int length = 1 + below(60);
    SimulatedNetwork* network = &cluster.rail(rail);
    const int kind = below(8);
    if (kind < 5) {
        cluster.after(start, [=] { kind == 0 ? void() : network->drop_incoming(rank); });
        cluster.after(start, [=] { kind == 1 ? void() : network->drop_outgoing(rank); });
        cluster.after(start + length, [=] { network->repair(rank); });
        if (const int delay = below(40); delay < length) {
            cluster.after(start + delay, [=, &cluster] { cluster.disable_port(rank, rail); });
            cluster.after(start + length + below(30), [=, &cluster] { cluster.enable_port(rank, rail); });
        }
    } else if (kind == 5) {
        cluster.after(start, [=] { network->inject_fault(rank); });
    } else if (kind == 6) {
        cluster.after(start, [=, &cluster] { cluster[rank].busy_until = cluster.now() + length; });
    } else {
        cluster.after(start, [&cluster] { cluster.failing_opens++; });
    }
}

} // namespace

TEST(thousands_of_fault_schedules_lose_repeat_and_reorder_nothing)
{
    long generations = 0;
    long faults = 0;
    long losses = 0;
    long reads = 0;
    long tagged = 0;
    long ring_writes = 0;
    for (unsigned seed = 1; seed <= schedules; seed++) {
        std::minstd_rand random(seed * 7919);
        const int ranks = 2 + int(random() % 2);
        MultirailCluster::Layout layout = {
            ranks, 1 + int(random() % 2), {}, random() % 4 == 0 ? 2 * KiB : MiB};
        layout.scatters = seed % 5 == 0;
        for (int count = 2 + int(random() % 2); count > 0; count--) {
            NetworkModel model = {seed + count, int(random() % 5),           int(random() % 30), 5,
                                  256,          Bytes(500 + random() % 3000)};
            model.send_memory = Bytes(1 + seed % 4) * KiB;
            model.receive_rings = int(random() % 2);
            model.acks_probes = seed % 3 == 0;
            const unsigned method = random() % 4;
            layout.rails.push_back(method == 0   ? model
                                   : method == 1 ? model.sending_ahead()
                                                 : model.reading(1 + int(random() % 8)));
        }
        MultirailCluster cluster(layout);
        for (int count = 1 + int(random() % 6); count > 0; count--) {
            schedule_fault(cluster, ranks, random);
        }
        for (int count = 0; count < 30; count++) {
            const Rank from = Rank(random() % ranks);
            const Rank to = Rank((from + 1 + random() % (ranks - 1)) % ranks);
            const bool is_striped = count == 0 && seed % 32 == 0;
            const Bytes size = is_striped ? 130 * KiB : Bytes(random() % (count % 3 == 0 ? 3000 : 200));
            cluster.after(int(random() % faulty_steps), [=, &cluster] { cluster[from].send(to, size); });
        }
        for (int step = 0; step < faulty_steps && seed % 16 == 1; step++) { // a peer that is worth a ring
            cluster.after(step, [=, &cluster] { cluster[0].send(1, 2 * step); });
        }
        cluster.run_for(faulty_steps);
        if (!cluster.finish()) {
            ck_abort_msg("schedule %u is stuck, with %ld ends unfinished", seed, cluster.unfinished);
        }
        generations += cluster.generation;
        faults += cluster.faults;
        losses += cluster.losses;
        reads += cluster.rail(0).reads();
        ring_writes += cluster.rail(0).ring_writes();
        tagged += cluster.rail(0).bulk_transfers() - cluster.rail(0).reads();
    }
    EXPECT(reads > schedules && tagged > schedules && ring_writes > schedules / 2);
    ck_assert_msg(generations > schedules && faults > schedules / 10 && losses > schedules / 20,
                  "the schedules are too mild: %ld generations, %ld faults, %ld losses", generations, faults,
                  losses);
}

TEST(a_standby_rail_is_opened_only_while_it_is_needed)
{
    MultirailCluster cluster({});
    cluster[0].send(1, 20 * KiB);
    EXPECT(cluster.finish() && cluster.generation == 0 && !cluster.rail(1).is_open(0));

    cluster.rail(0).drop_incoming(1);
    cluster[0].send(1, 20 * KiB);
    cluster.disable_port(1, 0);
    EXPECT(cluster.finish() && cluster.rail(1).bulk_transfers() == 1);

    cluster.rail(0).repair(1);
    cluster.enable_port(1, 0);
    cluster.run_for(20);
    cluster[0].send(1, 20 * KiB);
    EXPECT(cluster.finish() && cluster.rail(0).bulk_transfers() == 2 && !cluster.rail(1).is_open(0));
}

TEST(copies_stay_within_their_bound_and_busy_peers_hold_up_nobody_else)
{
    constexpr Bytes bound = 64 * KiB;
    constexpr Bytes ring = 16 * KiB;
    MultirailCluster cluster({6, 1, {{.send_memory = ring}, {}}, bound});
    for (Rank to = 1; to < 6; to++) {
        cluster[to].busy_until = to < 5 ? 1000 : 0;
        for (int count = 0; count < 50; count++) {
            cluster[0].send(to, 4 * KiB);
        }
    }
    cluster.run_for(500);
    const Bytes replay_bytes = cluster[0].channel.failover()->replay_bytes();
    EXPECT(replay_bytes >= bound / 2 && replay_bytes < bound + ring + 5 * 5 * KiB &&
           cluster.unfinished == 200);
    EXPECT(cluster.finish() && cluster[0].channel.failover()->replay_bytes() == 0 && cluster.generation == 0);
}

TEST(a_single_rail_ends_with_a_diagnosis_when_a_packet_or_a_transfer_is_lost)
{
    for (const Bytes size : {Bytes{8}, 20 * KiB}) {
        MultirailCluster cluster({2, 1, {{}}});
        EXPECT(cluster[0].channel.failover() == nullptr);
        if (size == 8) {
            cluster.rail(0).drop_outgoing(0);
        }
        cluster[0].send(1, size);
        cluster.step();
        cluster.rail(0).drop_outgoing(0);
        cluster.step();
        cluster.rail(0).repair(0);
        EXPECT_CONTAINS(error_of([&] { cluster.finish(); }), "data that it sent to rank 1 has been lost");
        EXPECT(cluster.now() * MultirailCluster::step_time < std::chrono::seconds(10));
    }
}

TEST(a_peer_that_is_busy_for_long_is_not_taken_to_have_lost_anything)
{
    MultirailCluster cluster({2, 1, {{.max_delay = 3}}});
    cluster[1].busy_until = 10'000;
    cluster[0].send(1, 8);
    cluster[0].send(1, 20 * KiB);
    EXPECT(cluster.finish());
    cluster.run_for(1000);
}

TEST(a_busy_peer_is_not_suspected_while_its_nic_acknowledges_probes)
{
    for (const bool acks_probes : {false, true}) {
        MultirailCluster cluster({2, 1, {{.acks_probes = acks_probes}}});
        const auto run_for = [&](int seconds) {
            cluster.run_for(int(std::chrono::seconds(seconds) / MultirailCluster::step_time));
        };
        cluster[1].busy_until = 10'000;
        cluster[0].send(1, 8);
        run_for(30);
        EXPECT(cluster[0].suspicions == (acks_probes ? 0 : 3));
        cluster.rail(0).drop_incoming(1);
        run_for(10);
        EXPECT(cluster[0].suspicions == (acks_probes ? 1 : 4));
    }
}

TEST(a_peer_that_only_waits_between_messages_soon_stops_acknowledging_each_at_once)
{
    MultirailCluster cluster({2, 1, {{}}});
    int prompt_acks = 0;
    for (int task = 0; task < 50; task++) {
        cluster.run_for(20);
        const auto before = cluster[1].channel.traffic().network_packets;
        cluster[0].send(1, 8);
        cluster.step();
        prompt_acks += int(cluster[1].channel.traffic().network_packets - before);
    }
    EXPECT(cluster.unfinished == 0 && prompt_acks == 8 && cluster[0].suspicions == 0);
}

TEST(a_peer_that_computes_after_each_message_is_not_suspected)
{
    MultirailCluster cluster({2, 1, {{}}});
    for (int task = 0; task < 50; task++) {
        cluster.run_for(6);
        cluster[0].send(1, 8);
        cluster[0].send(1, KiB);
        cluster.step();
        EXPECT(cluster.unfinished == 0);
        cluster[1].busy_until = cluster.now() + 100;
        cluster.run_for(100);
    }
    EXPECT(cluster[0].suspicions == 0);
}
