// The evidence against a job's networks, and which ports it points to. It does no I/O and reads no clock.
#pragma once

#include "plan/routing.hpp"
#include "rpc/health_messages.hpp"

#include <map>
#include <set>

namespace moor::hub {

using plan::NicPort;
using plan::PortPair;

struct Outage : NicPort {
    enum class Cause { link_down, silent };

    Cause cause = Cause::silent;
    bool is_certain = true; // if not, the fault may as well be the partner's, or lie between them
    std::optional<NicPort> partner = {};
    Duration age = {};
    plan::Finding finding = {}; // if the node's agent has one
    std::string text = {};      // "ib0 (mlx5_0:1) on n2 has no carrier"; the vigil fills it in
};

enum class Presence {
    awake,       // its agent answers the hub
    asleep,      // only its kernel does: the agent is stopped, or starved of CPU
    unreachable, // not even its kernel does
};

// Time counts against a path only while the agents at both ends could have spoken for it.
class FaultLocator {
public:
    using PresenceOf = std::function<Presence(NodeId)>;

    // A path is suspect once it has stayed silent for this many ticks of the hub's.
    static constexpr int ticks_to_confirm = 2;

    explicit FaultLocator(std::size_t nodes) : steady_into_(nodes) {}

    // These take the place of the rail's earlier paths.
    void set_paths(std::uint8_t rail, const std::vector<plan::Path>& paths);
    void on_report(NodeId node, const rpc::HealthReport& pulse);

    // A probe through the provider has passed, so the silence is the heartbeats' own.
    void on_probe_passed(std::uint8_t rail, const plan::Path& path);

    // A probe through the provider has failed for that long, whatever the heartbeats say.
    void on_probe_failed(std::uint8_t rail, const plan::Path& path, Duration age);

    // Whether any heartbeat would tell if the node vanished.
    bool is_covered(NodeId node) const { return steady_into_[plan::index_of(node)] > 0; }

    // The nodes whose agents' presence `tick` needs to know, besides those that are not covered.
    std::set<NodeId> involved() const;

    // One beat's interval has passed. Gives the paths that have just become suspect.
    std::vector<rpc::PathStatus> tick(const PresenceOf& presence);

    // In the order of their ports.
    std::vector<Outage> outages(const PresenceOf& presence) const;

private:
    struct PathOutage {
        int ticks = 0;
        Duration head_start = {}; // for how long it had been dead when that was noticed
        bool is_final = false;

        Duration age() const { return head_start + ticks * rpc::heartbeat_interval; }
        bool is_confirmed() const { return is_final || ticks >= ticks_to_confirm; }
    };

    struct Fault {
        plan::Finding finding;
        Duration age = {};
    };

    void infer_from_absence(const PresenceOf& presence);
    std::set<NicPort> cleared_ports(const PresenceOf& presence) const;

    std::map<PortPair, rpc::PathState> path_states_;
    std::map<PortPair, PathOutage> path_outages_;
    std::map<NicPort, Fault> faults_;
    std::vector<int> steady_into_;
};

} // namespace moor::hub
