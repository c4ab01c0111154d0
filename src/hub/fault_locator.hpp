// Finds the NIC ports that are at fault, from link events, heartbeats and probes.
// It does no I/O and reads no clock.
#pragma once

#include "diagnose/link_report.hpp"
#include "plan/routing.hpp"
#include "rpc/health_messages.hpp"

#include <functional>
#include <map>
#include <set>

namespace moor::hub {

enum class AgentState {
    responsive,   // the agent answers the hub
    unresponsive, // only the node's kernel does: the agent is stopped, or starved of CPU
    unreachable,  // not even the kernel does
};

// A path's outage ages only while its sender's agent is responsive, and its receiver's is responsive or
// unreachable. An agent that is merely stopped answers no heartbeats, which says nothing about the path.
class FaultLocator {
public:
    using StateOf = std::function<AgentState(NodeId)>;

    // A path is suspect once it has stayed silent for this many ticks.
    static constexpr int ticks_to_confirm = 2;

    explicit FaultLocator(std::size_t nodes) : live_paths_into_(nodes) {}

    // The paths of the rail's heartbeats, which replace any earlier ones.
    void set_paths(std::uint8_t rail, const std::vector<plan::Path>& paths);
    void on_report(NodeId node, const rpc::HealthReport& report);

    // A probe through the provider has passed, so only the heartbeats are lost.
    void on_probe_passed(std::uint8_t rail, const plan::Path& path);

    // A probe through the provider has failed for that long, whatever the heartbeats say.
    void on_probe_failed(std::uint8_t rail, const plan::Path& path, Duration age);

    // Whether some live heartbeat goes to that node, so that its loss would be noticed.
    bool is_covered(NodeId node) const { return live_paths_into_[plan::index_of(node)] > 0; }

    // The ports at either end of a fault. `tick` needs the states of their agents, and of uncovered nodes.
    std::set<plan::NicPort> involved() const;

    // One heartbeat interval has passed. Returns the paths that have just become suspect.
    std::vector<rpc::PathStatus> tick(const StateOf& state_of);

    // In the order of their ports.
    std::vector<diagnose::Outage> outages(const StateOf& state_of) const;

private:
    struct PathOutage {
        int ticks = 0;
        Duration initial_age = {};  // for how long it had been dead when that was noticed
        bool is_from_probe = false; // heartbeats cannot clear it

        Duration age() const { return initial_age + ticks * rpc::heartbeat_interval; }
        bool is_confirmed() const { return is_from_probe || ticks >= ticks_to_confirm; }
    };

    struct LinkEvent {
        plan::Finding finding;
        Duration age = {};
    };

    void infer_from_unreachable_nodes(const StateOf& state_of);
    std::set<plan::NicPort> working_ports(const StateOf& state_of) const;

    std::map<plan::PortPair, rpc::PathState> path_states_;
    std::map<plan::PortPair, PathOutage> path_outages_;
    std::map<plan::NicPort, LinkEvent> link_events_;
    std::vector<int> live_paths_into_; // by node
};

} // namespace moor::hub
