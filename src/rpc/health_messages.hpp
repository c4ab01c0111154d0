// The messages by which agents and the hub monitor the networks of a running job.
#pragma once

#include "plan/error_counters.hpp"
#include "plan/fault_table.hpp"
#include "rpc/messages.hpp"

namespace moor::rpc {

constexpr Duration heartbeat_interval = std::chrono::milliseconds(500);
constexpr int missed_heartbeat_limit = 5;

// Another node's agent, to which heartbeats are sent.
struct HeartbeatPeer {
    plan::Path path;
    IpAddress address;
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(path, address, port); }
};

// Adds a rail to those that an agent monitors, or replaces that rail's heartbeat peers.
struct MonitorRail {
    static constexpr Kind kind = Kind::monitor_rail;
    std::uint8_t rail = 0;
    std::vector<plan::Nic> nics;
    std::vector<HeartbeatPeer> peers;

    void fields(auto& visit) { visit.all(rail, nics, peers); }
};

// What the heartbeats on a path show.
enum class PathState : std::uint8_t {
    never_answered, // proves nothing: a firewall may pass only what the provider needs
    alive,
    silent,
    silent_but_probed, // only in the hub: a probe has passed since, so it counts as never_answered
};

struct PathStatus {
    std::uint8_t rail = 0;
    plan::Path path;
    PathState state = PathState::never_answered;

    void fields(auto& visit) { visit.all(rail, path, state); }
};

struct NicFault {
    std::uint8_t rail = 0;
    std::uint8_t nic = 0;
    plan::Finding finding; // its text follows the NIC's name: "has no carrier"

    void fields(auto& visit) { visit.all(rail, nic, finding); }
};

// A NIC's state, traffic and errors since the run began. The figures are for the whole node, not only this
// job.
struct NicReport {
    static constexpr const char* up = "is up";

    std::string interface; // Interface::title
    std::string device;    // "mlx5_0:1"
    std::string state;     // `up`, or its fault
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::vector<plan::ErrorCounter> risen_counters = {};
    std::vector<plan::FaultCode> events = {};

    void fields(auto& visit)
    {
        visit.all(interface, device, state, bytes_sent, bytes_received, risen_counters, events);
    }
};

// All that an agent knows about its networks. It is sent on any change, and in reply to Kind::query_health.
struct HealthReport {
    static constexpr Kind kind = Kind::health_report;
    std::vector<PathStatus> paths = {};
    std::vector<NicFault> faults = {};
    std::vector<NicReport> nic_reports = {}; // only in a reply
    bool is_reply = false;

    void fields(auto& visit) { visit.all(paths, faults, nic_reports, is_reply); }
};

// A rank's link has failed permanently.
struct LinkFault {
    static constexpr Kind kind = Kind::link_fault;
    Rank rank = 0;
    std::optional<Rank> peer;
    std::string text;
    std::uint8_t rail = 0;

    void fields(auto& visit) { visit.all(rank, peer, text, rail); }
};

// The network has failed, and all ranks have asked for errors to be returned.
struct NetworkFailed {
    static constexpr Kind kind = Kind::network_failed;
    std::string reason;

    void fields(auto& visit) { visit.all(reason); }
};

} // namespace moor::rpc
