// The signals between the two ends of a path, and the route that both choose from them.
#include "channel/route_choice.hpp"
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

#include <bit>

using namespace moor;
using namespace moor::unit;

namespace {

using channel::RailOffer;
using channel::RepairState;
using channel::Signal;

std::vector<RailOffer> random_offers(Timeline& dice, int rails)
{
    std::vector<RailOffer> offers(rails);
    for (RailOffer& offer : offers) {
        offer = {.penalty = dice.happens(15) ? RailOffer::unusable : dice.below(3),
                 .tier = std::uint8_t(dice.below(2)),
                 .carries_packets = dice.happens(70),
                 .is_home = dice.happens(30),
                 .network = {std::uint32_t(dice.below(3)), std::uint32_t(dice.below(3)),
                             std::uint32_t(dice.below(3))},
                 .link = std::uint32_t(dice.below(2)),
                 .faulty_with = dice.happens(50) ? std::optional<std::uint32_t>(dice.below(2)) : std::nullopt,
                 .troubled_share = std::uint16_t(500 * dice.below(3))};
    }
    return offers;
}

// It would make rank 1 of a MultirailCluster begin a repair with rank 0.
Signal repair_signal()
{
    return {.token = 2,
            .source = 0,
            .target_token = 2,
            .target = 1,
            .serial = 1000,
            .repair = {.generation = 1, .step = RepairState::Step::draining, .offers = {{}, {}}}};
}

} // namespace

TEST(both_ends_choose_the_same_route_and_only_one_replaces_its_link)
{
    Timeline dice(1);
    for (int count = 0; count < 20'000; count++) {
        const bool is_foreign = dice.happens(50);
        const std::vector<RailOffer> leaders = random_offers(dice, 1 + dice.below(max_rails));
        const std::vector<RailOffer> followers =
            random_offers(dice, is_foreign ? 1 + dice.below(max_rails) : int(leaders.size()));
        const channel::Offers at_leader = {leaders, followers, true, is_foreign};
        const channel::Offers at_follower = {followers, leaders, false, is_foreign};
        const auto one = choose_route(at_leader);
        const auto other = choose_route(at_follower);
        EXPECT(one.has_value() == other.has_value());
        if (!one) {
            continue;
        }
        EXPECT(one->route.has(one->route.rail) && one->peer_rails[one->route.rail] == other->route.rail);
        EXPECT(std::popcount(one->route.bulk_rails) == std::popcount(other->route.bulk_rails));
        for (std::size_t rail = 0; rail < leaders.size(); rail++) {
            if (!one->route.has(rail)) {
                continue;
            }
            const std::size_t twin = one->peer_rails[rail];
            EXPECT(other->route.has(twin) && other->peer_rails[twin] == rail);
            EXPECT(leaders[rail].penalty != RailOffer::unusable &&
                   followers[twin].penalty != RailOffer::unusable);
            const bool is_faulty = leaders[rail].faulty_with == followers[twin].link ||
                                   followers[twin].faulty_with == leaders[rail].link;
            EXPECT(must_replace_link(at_leader, *one, rail) + must_replace_link(at_follower, *other, twin) ==
                   int(is_faulty));
        }
    }
}

TEST(garbage_and_the_signals_of_other_jobs_are_ignored)
{
    MultirailCluster cluster({});
    cluster.connect_all();
    const auto inject_changed = [&](auto change) {
        Signal signal = repair_signal();
        change(signal);
        cluster.inject_signal(1, encode(signal));
    };
    inject_changed([](Signal& signal) { signal.token++; });
    inject_changed([](Signal& signal) { signal.target_token++; });
    inject_changed([](Signal& signal) { signal.target = 0; });
    for (const Rank source : {-1, 1, 2}) {
        inject_changed([=](Signal& signal) { signal.source = source; });
    }
    inject_changed([](Signal& signal) { signal.repair.offers.resize(max_rails + 1); });
    inject_changed([](Signal& signal) { signal.repair.step = RepairState::Step::ready; });
    const Encoded whole = encode(repair_signal());
    for (std::size_t size = 0; size < whole.size(); size++) {
        cluster.inject_signal(1, {whole.begin(), whole.begin() + long(size)});
        Encoded noise(size);
        std::ranges::generate(noise, [&] { return std::byte(cluster.timeline.below(256)); });
        cluster.inject_signal(1, noise);
    }
    cluster.run_for(1s);
    EXPECT(cluster[1].peer(0).stream.is_open() && cluster.repairs() == 0 && cluster.reports.empty());

    cluster.inject_signal(1, whole);
    EXPECT(cluster.run_until([&] { return cluster[1].peer(0).stream.is_suspended(); }, 1s));
}

TEST(signals_that_come_again_long_afterwards_change_nothing)
{
    MultirailCluster cluster({});
    std::vector<std::pair<Rank, Encoded>> sent;
    cluster.on_signal = [&](Rank, Rank to, const Encoded& signal) { sent.emplace_back(to, signal); };
    cluster.connect_all();
    cluster.rail(0).silence(0, 1);
    cluster.connect_all();
    cluster.run_for(1s);
    const long repairs = cluster.repairs();
    for (const auto& [to, signal] : std::exchange(sent, {})) {
        cluster.inject_signal(to, signal);
    }
    cluster.run_for(1s);
    cluster.connect_all();
    EXPECT(repairs != 0 && cluster.repairs() == repairs);
}

TEST(the_relay_serves_where_direct_signals_are_blocked_and_is_spared_elsewhere)
{
    for (const bool is_blocked : {false, true}) {
        MultirailCluster cluster({2, 1, {tcp_rail, tcp_rail}});
        cluster.signals.are_direct_blocked = is_blocked;
        cluster.connect_all();
        cluster.cut(1, 0);
        cluster[0].send(1, MiB);
        EXPECT(cluster.finish(10s) && (cluster.counts.relayed_signals != 0) == is_blocked);
    }
}

TEST(the_ends_of_a_repaired_path_stop_signalling)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({2, 1, {model}});
        cluster.connect_all();
        cluster.rail(0).silence(0, 1);
        cluster.connect_all();
        cluster.run_for(5s);
        long sent = 0;
        cluster.on_signal = [&](Rank, Rank, const Encoded&) { sent++; };
        cluster.connect_all();
        cluster.run_for(60s);
        EXPECT(sent == 0);
    }
}
