// Delivery through faults. The railway's clients check order, every byte, and the return of their buffers.
#include "channel/failover.hpp"

#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

constexpr int schedules = 5000;
constexpr int stormy_steps = 100;

void run_for(MultirailCluster& railway, int steps)
{
    while (steps-- > 0) {
        railway.step();
    }
}

// The hub may hear of a cut at once, late, or never. Every cut is repaired in the end.
void schedule_fault(MultirailCluster& railway, int ranks, std::minstd_rand& random)
{
    const auto below = [&](int limit) { return int(random() % limit); };
    const Rank rank = below(ranks);
    const int rail = below(railway.rail_count());
    const int start = below(stormy_steps);
    const int length = 1 + below(60);
    SimulatedNetwork* network = &railway.rail(rail);
    const int kind = below(8);
    if (kind < 5) {
        railway.in(start, [=] { kind == 0 ? void() : network->unplug(rank); });
        railway.in(start, [=] { kind == 1 ? void() : network->mute(rank); });
        railway.in(start + length, [=] { network->repair(rank); });
        if (const int delay = below(40); delay < length) {
            railway.in(start + delay, [=, &railway] { railway.bar(rank, rail); });
            railway.in(start + length + below(30), [=, &railway] { railway.take_back(rank, rail); });
        }
    } else if (kind == 5) {
        railway.in(start, [=] { network->spoil(rank); });
    } else if (kind == 6) {
        railway.in(start, [=, &railway] { railway[rank].busy_until = railway.now() + length; });
    } else {
        railway.in(start, [&railway] { railway.failing_opens++; });
    }
}

} // namespace

TEST(thousands_of_fault_schedules_lose_repeat_and_reorder_nothing)
{
    long epochs = 0;
    long faults = 0;
    long losses = 0;
    for (unsigned seed = 1; seed <= schedules; seed++) {
        std::minstd_rand random(seed * 7919);
        const int ranks = 2 + int(random() % 2);
        MultirailCluster::Layout layout = {
            ranks, 1 + int(random() % 2), {}, random() % 4 == 0 ? 2 * KiB : MiB};
        for (int count = 2 + int(random() % 2); count > 0; count--) {
            layout.rails.push_back(
                {seed + count, int(random() % 5), int(random() % 30), 5, 256, Bytes(500 + random() % 3000)});
        }
        MultirailCluster railway(layout);
        for (int count = 1 + int(random() % 6); count > 0; count--) {
            schedule_fault(railway, ranks, random);
        }
        for (int count = 0; count < 30; count++) {
            const Rank from = Rank(random() % ranks);
            const Rank to = Rank((from + 1 + random() % (ranks - 1)) % ranks);
            const Bytes size = Bytes(random() % (count % 3 == 0 ? 3000 : 200));
            railway.in(int(random() % stormy_steps), [=, &railway] { railway[from].send(to, size); });
        }
        run_for(railway, stormy_steps);
        if (!railway.finish()) {
            ck_abort_msg("schedule %u is stuck, with %ld ends unfinished", seed, railway.unfinished);
        }
        epochs += railway.epoch;
        faults += railway.faults;
        losses += railway.losses;
    }
    ck_assert_msg(epochs > schedules && faults > schedules / 10 && losses > schedules / 20,
                  "the schedules are too mild: %ld epochs, %ld faults, %ld losses", epochs, faults, losses);
}

TEST(a_standby_rail_is_opened_only_while_it_is_needed)
{
    MultirailCluster railway({});
    railway[0].send(1, 20 * KiB);
    EXPECT(railway.finish() && railway.epoch == 0 && !railway.rail(1).is_open(0));

    railway.rail(0).unplug(1);
    railway[0].send(1, 20 * KiB);
    railway.bar(1, 0);
    EXPECT(railway.finish() && railway.rail(1).bulk_transfers() == 1);

    railway.rail(0).repair(1);
    railway.take_back(1, 0);
    run_for(railway, 20);
    railway[0].send(1, 20 * KiB);
    EXPECT(railway.finish() && railway.rail(0).bulk_transfers() == 2 && !railway.rail(1).is_open(0));
}

TEST(only_large_transfers_are_striped_and_only_what_is_missing_is_sent_again)
{
    const NetworkModel wide = {.max_bulk = MiB};
    MultirailCluster railway({2, 2, {wide, wide}});
    const auto transfers = [&] {
        return std::pair(railway.rail(0).bulk_transfers(), railway.rail(1).bulk_transfers());
    };
    railway[1].send(0, 100 * KiB);
    EXPECT(railway.finish() && transfers() == std::pair(1L, 0L));
    railway[1].send(0, MiB);
    EXPECT(railway.finish() && transfers() == std::pair(2L, 1L));
    const auto& rail_bytes = railway[1].channel.traffic().rail_bytes;
    EXPECT(rail_bytes[0] / KiB == 100 + 512 && rail_bytes[1] / KiB == 512 && rail_bytes[2] == 0);

    const auto bytes_before = railway[0].channel.traffic().network_bytes();
    railway.rail(1).mute(0);
    railway[0].send(1, MiB);
    railway.in(10, [&] { railway.bar(0, 1); });
    EXPECT(railway.finish());
    EXPECT((railway[0].channel.traffic().network_bytes() - bytes_before) / KiB == 1024 + 512);
}

TEST(a_transfer_resumes_in_parts_on_a_rail_that_cannot_lock_it_whole)
{
    MultirailCluster railway({2, 1, {{.max_bulk = MiB}, {.max_bulk = MiB, .most_locked = 100 * KiB}}});
    railway[0].send(1, MiB);
    railway.step();
    railway.rail(0).mute(0);
    railway.in(10, [&] { railway.bar(0, 0); });
    EXPECT(railway.finish() && railway.rail(1).bulk_transfers() == 16);
}

TEST(a_rail_that_cannot_lock_even_a_part_is_reported)
{
    MultirailCluster railway({2, 1, {{}, {.most_locked = 0}}});
    railway[0].send(1, 20 * KiB);
    railway.step();
    railway.rail(0).mute(0);
    railway.in(10, [&] { railway.bar(0, 0); });
    run_for(railway, 100);
    EXPECT(railway.faults == 1);
    railway.rail(0).repair(0);
    railway.take_back(0, 0);
    EXPECT(railway.finish());
}

TEST(copies_stay_within_their_bound_and_busy_peers_hold_up_nobody_else)
{
    constexpr Bytes bound = 64 * KiB;
    MultirailCluster railway({6, 1, {{}, {}}, bound});
    for (Rank to = 1; to < 6; to++) {
        railway[to].busy_until = to < 5 ? 1000 : 0;
        for (int count = 0; count < 50; count++) {
            railway[0].send(to, 4 * KiB);
        }
    }
    run_for(railway, 500);
    const Bytes kept = railway[0].channel.failover()->replay_bytes();
    EXPECT(kept >= bound && kept < bound + 5 * 5 * KiB && railway.unfinished == 200);
    EXPECT(railway.finish() && railway[0].channel.failover()->replay_bytes() == 0 && railway.epoch == 0);
}

TEST(a_single_rail_ends_with_a_diagnosis_when_a_packet_or_a_transfer_is_lost)
{
    for (const Bytes size : {Bytes{8}, 20 * KiB}) {
        MultirailCluster railway({2, 1, {{}}});
        EXPECT(railway[0].channel.failover() == nullptr);
        if (size == 8) {
            railway.rail(0).mute(0);
        }
        railway[0].send(1, size);
        railway.step();
        railway.rail(0).mute(0);
        railway.step();
        railway.rail(0).repair(0);
        EXPECT_CONTAINS(error_of([&] { railway.finish(); }), "data that it sent to rank 1 has been lost");
        EXPECT(railway.now() * MultirailCluster::step_time < std::chrono::seconds(10));
    }
}

TEST(a_peer_that_is_busy_for_long_is_not_taken_to_have_lost_anything)
{
    MultirailCluster railway({2, 1, {{.max_delay = 3}}});
    railway[1].busy_until = 10'000;
    railway[0].send(1, 8);
    railway[0].send(1, 20 * KiB);
    EXPECT(railway.finish());
    run_for(railway, 1000);
}
