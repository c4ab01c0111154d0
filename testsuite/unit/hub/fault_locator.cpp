// Which NIC port is blamed, given heartbeats, link events and probes.
#include "hub/fault_locator.hpp"

#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::hub;
using namespace moor::rpc;
using namespace std::chrono_literals;

namespace {

// Each node sends heartbeats to the next and to the one halfway round, as in a job.
struct HeartbeatRing {
    explicit HeartbeatRing(std::uint32_t size) : locator(size), states(size, AgentState::responsive)
    {
        for (std::uint32_t node = 0; node < size; node++) {
            for (const std::uint32_t step : {1U, size == 2 ? 1 : std::max(2U, size / 2)}) {
                paths.push_back({NodeId{node}, 0, NodeId{(node + step) % size}, 0});
            }
        }
        locator.set_paths(0, paths);
    }

    // Only responsive agents report.
    void report(const std::function<bool(const plan::Path&)>& is_lost)
    {
        for (const plan::Path& path : paths) {
            if (state_of(path.from) == AgentState::responsive) {
                locator.on_report(path.from,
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
            locator.tick(state_of);
        }
        return locator.outages(state_of);
    }

    FaultLocator locator;
    std::vector<AgentState> states;
    std::vector<plan::Path> paths;
    FaultLocator::StateOf state_of = [this](NodeId node) { return states[plan::index_of(node)]; };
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
        HeartbeatRing ring(size);
        ring.heal();
        ring.states[plan::index_of(victim)] =
            trial % 2 == 0 ? AgentState::responsive : AgentState::unreachable;
        ring.cut(victim);
        EXPECT(ring.after(heartbeat_interval).empty());
        EXPECT(blames_only(ring.after(heartbeat_interval), victim));
        EXPECT(ring.after(10s).at(0).age == 11s + missed_heartbeat_limit * heartbeat_interval);
        ring.states[plan::index_of(victim)] = AgentState::responsive;
        ring.heal();
        EXPECT(ring.after(0s).empty() && ring.locator.involved().empty());
    }
}

TEST(between_two_nodes_silence_names_both_and_a_link_event_names_one)
{
    HeartbeatRing ring(2);
    ring.heal();
    ring.cut(NodeId{1});
    const std::vector<Outage> both = ring.after(1s);
    EXPECT(both.size() == 2 && !both[0].is_certain && !both[1].is_certain);
    ring.locator.on_report(NodeId{1}, {{}, {{0, 0, {"has no carrier"}}}});
    EXPECT(blames_only(ring.after(0s), NodeId{1}) && ring.after(0s)[0].cause == Outage::Cause::link_down);
}

TEST(a_stopped_agent_is_no_outage_and_stops_the_clock_of_one)
{
    HeartbeatRing ring(4);
    ring.heal();
    ring.states[2] = AgentState::unresponsive;
    ring.cut(NodeId{2});
    EXPECT(ring.after(1h).empty());

    ring.states[2] = AgentState::responsive;
    ring.cut(NodeId{2});
    const Duration age = ring.after(2s).at(0).age;
    ring.states[2] = AgentState::unresponsive;
    EXPECT(ring.after(1h).at(0).age == age);
}

TEST(without_heartbeats_a_node_is_missed_only_if_the_hub_reaches_the_others)
{
    HeartbeatRing ring(4);
    EXPECT(ring.after(1min).empty());
    ring.states.assign(4, AgentState::unreachable);
    EXPECT(ring.after(1min).empty());
    ring.states = {AgentState::unresponsive, AgentState::unreachable, AgentState::unresponsive,
                   AgentState::unresponsive};
    ring.after(heartbeat_interval);
    EXPECT(ring.locator.involved().contains({NodeId{1}}));
    ring.states = {AgentState::responsive, AgentState::unreachable, AgentState::responsive,
                   AgentState::responsive};
    EXPECT(blames_only(ring.after(1s), NodeId{1}));
}

TEST(a_node_that_only_the_hub_cannot_reach_is_no_outage)
{
    HeartbeatRing ring(4);
    ring.heal();
    ring.states[1] = AgentState::unreachable;
    EXPECT(ring.after(1min).empty());
}

TEST(a_probe_outweighs_heartbeats_either_way)
{
    HeartbeatRing ring(2);
    ring.heal();
    ring.cut(NodeId{1});
    for (const plan::Path& path : ring.paths) {
        ring.locator.on_probe_passed(0, path);
    }
    ring.cut(NodeId{1});
    EXPECT(ring.after(1min).empty());

    ring.states[1] = AgentState::unreachable;
    EXPECT(blames_only(ring.after(1s), NodeId{1}));
    ring.states[1] = AgentState::responsive;
    EXPECT(ring.after(1s).empty());

    ring.locator.on_probe_failed(0, ring.paths[0], 20s);
    ring.heal();
    EXPECT(ring.after(0s).at(0).age == 20s);
}

TEST(a_report_names_the_rdma_ports_at_both_ends_with_their_events_and_counters)
{
    const plan::Interface interface = {.name = "ib0", .device = plan::Device{"mlx5_0", 1, {}, "", ""}};
    const NicReport bad = {
        "ib0", "mlx5_0:1", "has no carrier", 0, 0, {{"symbol_error", 12}}, {{plan::FaultSource::event, 10}}};
    const PortView suspect = {"n2", interface, {}, {4, 5, 6, 7}, bad};
    const PortView healthy_peer = {"n1", interface, {}, {0}, NicReport{"ib0", "mlx5_0:1", NicReport::up}};
    Outage outage = {{}, Outage::Cause::link_down, true, {}, 20s, {"has no carrier", "a cable", "another"}};
    outage.text = summarize(outage, suspect, healthy_peer);
    const std::string text = incident_of(outage, {suspect}, healthy_peer, "").text("it is over");
    EXPECT_CONTAINS(text, "ib0 (mlx5_0:1) on n2 has no carrier; after 20 s, it is over\n"
                          "  n2  ranks 4-7  ib0 (mlx5_0:1)  has no carrier; asynchronous event 10 ");
    EXPECT_CONTAINS(text, "; counters that rose: symbol_error +12\n"
                          "  n1  rank 0     ib0 (mlx5_0:1)  is up; no error counter rose\n"
                          "  likely cause: a cable\n  try: another");
}
