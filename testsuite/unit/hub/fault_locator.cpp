// Which port the evidence of heartbeats and link events points to.
#include "hub/fault_locator.hpp"
#include "hub/link_report.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::rpc;
using namespace std::chrono_literals;

namespace {

// Each node beats to the next and to the one halfway round, as in a job.
struct BeatingRing {
    explicit BeatingRing(std::uint32_t size) : casebook(size), presence(size, Presence::awake)
    {
        for (std::uint32_t node = 0; node < size; node++) {
            for (const std::uint32_t step : {1U, size == 2 ? 1 : std::max(2U, size / 2)}) {
                paths.push_back({NodeId{node}, 0, NodeId{(node + step) % size}, 0});
            }
        }
        casebook.set_paths(0, paths);
    }

    // Only agents that are awake speak.
    void report(const std::function<bool(const plan::Path&)>& is_lost)
    {
        for (const plan::Path& path : paths) {
            if (attendance(path.from) == Presence::awake) {
                casebook.on_report(path.from,
                                   {{{0, path, is_lost(path) ? PathState::silent : PathState::alive}}});
            }
        }
    }

    void heal()
    {
        report([](const plan::Path&) { return false; });
    }

    void cut(NodeId node)
    {
        report([node](const plan::Path& path) { return path.from == node || path.to == node; });
    }

    std::vector<Outage> after(Duration time)
    {
        for (; time > 0s; time -= heartbeat_interval) {
            casebook.tick(attendance);
        }
        return casebook.outages(attendance);
    }

    FaultLocator casebook;
    std::vector<Presence> presence;
    std::vector<plan::Path> paths;
    FaultLocator::PresenceOf attendance = [this](NodeId node) { return presence[plan::index_of(node)]; };
};

bool blames_only(const std::vector<Outage>& outages, NodeId node)
{
    return outages.size() == 1 && outages[0].node == node && outages[0].is_certain;
}

} // namespace

TEST(the_node_that_is_cut_off_is_blamed_and_never_its_partners)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 200; trial++) {
        const std::uint32_t size = 3 + random() % 40;
        const NodeId victim{static_cast<std::uint32_t>(random() % size)};
        BeatingRing ring(size);
        ring.heal();
        ring.presence[plan::index_of(victim)] = trial % 2 == 0 ? Presence::awake : Presence::unreachable;
        ring.cut(victim);
        EXPECT(ring.after(heartbeat_interval).empty());
        EXPECT(blames_only(ring.after(heartbeat_interval), victim));
        EXPECT(ring.after(10s).at(0).age == 11s + missed_heartbeat_limit * heartbeat_interval);
        ring.presence[plan::index_of(victim)] = Presence::awake;
        ring.heal();
        EXPECT(ring.after(0s).empty() && ring.casebook.involved().empty());
    }
}

TEST(between_two_nodes_silence_names_both_and_a_link_event_names_one)
{
    BeatingRing ring(2);
    ring.heal();
    ring.cut(NodeId{1});
    const std::vector<Outage> both = ring.after(1s);
    EXPECT(both.size() == 2 && !both[0].is_certain && !both[1].is_certain);
    ring.casebook.on_report(NodeId{1}, {{}, {{0, 0, {"has no carrier"}}}});
    EXPECT(blames_only(ring.after(0s), NodeId{1}) && ring.after(0s)[0].cause == Outage::Cause::link_down);
}

TEST(a_stopped_agent_is_no_outage_and_stops_the_clock_of_one)
{
    BeatingRing ring(4);
    ring.heal();
    ring.presence[2] = Presence::asleep;
    ring.cut(NodeId{2});
    EXPECT(ring.after(1h).empty());

    ring.presence[2] = Presence::awake;
    ring.cut(NodeId{2});
    const Duration age = ring.after(2s).at(0).age;
    ring.presence[2] = Presence::asleep;
    EXPECT(ring.after(1h).at(0).age == age);
}

TEST(without_heartbeats_a_node_is_missed_only_if_the_hub_reaches_the_others)
{
    BeatingRing ring(4);
    EXPECT(ring.after(1min).empty());
    ring.presence.assign(4, Presence::unreachable);
    EXPECT(ring.after(1min).empty());
    ring.presence = {Presence::asleep, Presence::unreachable, Presence::asleep, Presence::asleep};
    ring.after(heartbeat_interval);
    EXPECT(ring.casebook.involved().contains(NodeId{1}));
    ring.presence = {Presence::awake, Presence::unreachable, Presence::awake, Presence::awake};
    EXPECT(blames_only(ring.after(1s), NodeId{1}));
}

TEST(a_node_that_only_the_hub_cannot_reach_is_no_outage)
{
    BeatingRing ring(4);
    ring.heal();
    ring.presence[1] = Presence::unreachable;
    EXPECT(ring.after(1min).empty());
}

TEST(a_probe_outweighs_heartbeats_either_way)
{
    BeatingRing ring(2);
    ring.heal();
    ring.cut(NodeId{1});
    for (const plan::Path& path : ring.paths) {
        ring.casebook.on_probe_passed(0, path);
    }
    ring.cut(NodeId{1});
    EXPECT(ring.after(1min).empty());

    ring.presence[1] = Presence::unreachable;
    EXPECT(blames_only(ring.after(1s), NodeId{1}));
    ring.presence[1] = Presence::awake;
    EXPECT(ring.after(1s).empty());

    ring.casebook.on_probe_failed(0, ring.paths[0], 20s);
    ring.heal();
    EXPECT(ring.after(0s).at(0).age == 20s);
}

TEST(a_report_names_the_rdma_ports_at_both_ends_with_their_events_and_counters)
{
    const plan::Interface interface = {.name = "ib0", .device = plan::Device{"mlx5_0", 1, {}, "", ""}};
    const NicReport bad = {
        "ib0", "mlx5_0:1", "has no carrier", 0, 0, {{"symbol_error", 12}}, {{plan::FaultSource::event, 10}}};
    const PortView suspect = {"n2", interface, {}, {4, 5, 6, 7}, bad};
    const PortView witness = {"n1", interface, {}, {0}, NicReport{"ib0", "mlx5_0:1", NicReport::up}};
    Outage outage = {{}, Outage::Cause::link_down, true, {}, 20s, {"has no carrier", "a cable", "another"}};
    outage.text = summarize(outage, suspect, witness);
    const std::string text = incident_of(outage, {suspect}, witness, "").text("it is over");
    EXPECT_CONTAINS(text, "ib0 (mlx5_0:1) on n2 has no carrier; after 20 s, it is over\n"
                          "  n2  ranks 4-7  ib0 (mlx5_0:1)  has no carrier; asynchronous event 10 ");
    EXPECT_CONTAINS(text, "; counters that rose: symbol_error +12\n"
                          "  n1  rank 0     ib0 (mlx5_0:1)  is up; no error counter rose\n"
                          "  likely cause: a cable\n  try: another");
}
