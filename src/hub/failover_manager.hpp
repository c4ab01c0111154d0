// The hub's part in a job with several rails. It proves the spare ones, moves the job off ports that fail,
// and takes those back once they have worked for a while. The vigil ends a job that has no rail left.
#pragma once

#include "hub/health_monitor.hpp"
#include "hub/probe_scheduler.hpp"
#include "rpc/failover_messages.hpp"

namespace moor::hub {

class FailoverManager {
public:
    FailoverManager(os::EventLoop& loop, AgentTable& roster, const planner::NetworkChoice& choice,
                    HealthMonitor& vigil, ProbeScheduler& inquest, const ProbeRound::Order& proved);
    FailoverManager(const FailoverManager&) = delete;

    // Begins the first epoch and calls `started`, once the active rails have been probed.
    void start(std::function<void()> started);

    // As for the vigil. The inquest has then dropped the rounds that were asked of it.
    void adjourn();
    void resume();

    // False for a message that is not about rails.
    bool receive(NodeId node, const rpc::Frame& frame);

    // For a path whose heartbeats have stopped. The job does not wait for the probe before it moves.
    void suspect(std::uint8_t rail, const plan::Path& path);

private:
    using Ports = std::set<plan::NicPort>;

    // What has befallen a port of late.
    struct History {
        bool is_faulty = false;  // in the vigil's view
        bool is_unsound = false; // it is faulty, or has failed with no sign of a repair since
        bool is_out = false;
        bool is_told = false;
        bool is_due = false; // for a probe
        int strikes = 0;
        std::string cause;
        std::optional<plan::NicPort> partner; // with which it failed
        os::EventLoop::Registration timer;
    };

    // What a round has found. If a trial endpoint failed, nothing was probed.
    struct Verdict {
        std::vector<plan::FailedProbe> probes;
        std::map<NodeId, std::string> trials;
    };

    // switchboard.cpp: the routing
    void on_outage(const diagnose::Outage& outage);
    bool is_survivable(const diagnose::Outage& outage) const;
    void on_mishap(const rpc::RailError& mishap);
    void put_out(const plan::NicPort& port, std::string cause, std::optional<plan::NicPort> partner);
    void restore(const plan::NicPort& port);
    void act_soon();
    void reroute();
    Ports ports_that(bool History::*state) const;
    std::optional<plan::Routing> route(const Ports& out) const;
    bool can_do_without(Ports ports) const;
    void halt();
    void begin_epoch();
    void tell_changes(bool has_moved);
    void tell(const std::string& line);
    bool is_in_use(const plan::NicPort& port) const;
    std::vector<plan::PortPair> ways_between(plan::Location from, plan::Location to) const;
    const plan::Interface& interface_at(const plan::NicPort& port) const;
    std::string name_of(const plan::NicPort& port) const;

    // rail_probes.cpp
    void test(std::uint8_t rail, std::vector<plan::Path> paths, std::function<void(const Verdict&)> judged);
    void prove_spares();
    void admit(std::uint8_t rail, const std::vector<plan::Path>& paths, const Verdict& verdict);
    std::string describe(std::uint8_t rail, const plan::FailedProbe& probe) const;
    void start_if_ready();
    void on_doubt(const rpc::PathSuspect& doubt);
    void test_doubts();
    void weigh(std::uint8_t rail, const std::vector<plan::Path>& paths, const Verdict& verdict);
    void hold(const plan::NicPort& port);
    std::optional<plan::Path> path_to_prove(const plan::NicPort& port) const;
    void test_due_ports();

    os::EventLoop& loop_;
    AgentTable& roster_;
    const planner::NetworkChoice& choice_;
    HealthMonitor& vigil_;
    ProbeScheduler& inquest_;
    Duration link_timeout_;

    plan::Bits proved_ = 1;
    plan::Bits being_proved_ = 0;
    std::function<void()> started_;
    bool is_running_ = false;
    bool is_pinned_ = false;

    std::map<plan::NicPort, History> ports_;
    std::vector<plan::NicPort> restored_; // and not yet told
    os::EventLoop::Registration action_;
    bool is_acting_soon_ = false;

    rpc::BeginGeneration epoch_;
    std::set<NodeId> unhalted_;
    os::EventLoop::Registration halt_deadline_;

    std::optional<std::uint32_t> mishap_epoch_;
    os::EventLoop::Registration mishap_grace_;
    Duration renewing_for_ = {};
    os::EventLoop::Registration renewals_expiry_;

    std::map<plan::PortPair, Instant> tested_; // doubted paths; zero while they wait
    std::set<plan::PortPair> failed_once_;
    bool is_testing_doubts_ = false;
};

} // namespace moor::hub
