// A running job for the tests of the hub's monitors: the real NetworkMonitors, with simulated agents on a
// network in which a test can make faults.
#pragma once

#include "hub/network_monitors.hpp"
#include "testsuite/unit/hub/simulator.hpp"

#include <map>
#include <set>

namespace moor::hub::test {

enum class RailSetup {
    single,   // ib0
    standby,  // ib0, and a slower eno2
    active,   // ib0 and ib1, which are separate networks
    two_nics, // ib0 and ib1 in one subnet, which make one rail
};

// The records of that layout's nodes, with the default policy. Every interface has the provider `net`.
plan::Job job_of(const JobLayout& layout, RailSetup rails,
                 const std::set<std::pair<int, std::string>>& unplugged = {});

class SimulatedJob : public Simulator {
public:
    // Nodes are numbered from 1, as in their names.
    using Nic = std::pair<int, std::string>;

    // Whether traffic of some kind is lost on the way from one NIC to another.
    using Loss = std::function<bool(const Nic& from, const Nic& to)>;

    static constexpr Duration default_link_timeout = std::chrono::seconds(20);

    // The first rail has just been proved. The job has two ranks on each node. On one node, it has peers in
    // other jobs.
    SimulatedJob(int nodes, RailSetup rails, Duration link_timeout = default_link_timeout,
                 const std::set<Nic>& unplugged = {});

    // Releases the ranks, and runs until the heartbeats are steady. `elapsed` is then `started`.
    void start();
    static constexpr Duration started = std::chrono::seconds(2);

    // A message from that node's agent.
    void send_from(int node, const rpc::Packet& packet);

    // A PathEvent from the first rank of a node, about the first NICs of the first rail. If it has left them,
    // it is now on the second rail.
    static rpc::PathEvent path_event(int node, int peer, rpc::PathEvent::Outcome outcome,
                                     rpc::PathEvent::Cause cause = rpc::PathEvent::Cause::silent);
    void report(const rpc::PathEvent& event);

    // The node's agent sees the link event at once.
    void unplug(const Nic& nic);
    void plug_in(const Nic& nic);

    // Loses heartbeats and probes alike, with no link event.
    void lose_all(const Loss& loss) { loses_heartbeats = loses_probes = loss; }
    static Loss at(const Nic& nic);
    static Loss nowhere();

    // As by SIGSTOP and SIGCONT. The node's kernel still acknowledges.
    void stop_agent(int node) { agents_.at(node).is_stopped = true; }
    void continue_agent(int node);

    void crash(int node);

    NetworkMonitors& monitors() { return *monitors_; }
    std::vector<rpc::RailAdvice> advice() const { return sent<rpc::RailAdvice>(); }
    plan::Routing latest_advice() const { return advice().back().routing; }
    const plan::Rails& rails() const { return choice_.rails(); }

    // All that the hub has printed, with a newline after each message.
    std::string printed() const;

    Loss loses_heartbeats = nowhere();
    Loss loses_probes = nowhere();
    std::set<Nic> fails_to_open;

private:
    struct Heartbeat {
        rpc::PathStatus status;
        int missed = 0;
    };

    struct Agent {
        bool is_stopped = false;
        bool has_crashed = false;
        std::vector<rpc::Frame> unread;
        std::map<std::uint8_t, std::vector<plan::Nic>> rails;
        std::vector<Heartbeat> heartbeats;
        rpc::OpenEndpoints open;
    };

    void deliver(int node, const rpc::Frame& frame);
    void open_endpoints(int node, const rpc::OpenEndpoints& open);
    void probe(int node, int round_id, const rpc::ProbeRequest& request, Duration waited);
    void send_heartbeats();
    void report_health(int node, bool is_reply);
    bool is_answered(const Nic& from, const Nic& to, const Loss& loss) const;

    JobLayout layout_;
    planner::NetworkChoice choice_;
    ProvedNetwork network_;
    std::optional<NetworkMonitors> monitors_;
    std::map<int, Agent> agents_;
    std::set<Nic> unplugged_;
};

} // namespace moor::hub::test
