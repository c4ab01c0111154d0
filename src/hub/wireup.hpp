// The hub's part in one run's start: from the nodes' records, through the rounds, to the plan and the
// ranks' addresses.
#pragma once

#include "hub/failover_manager.hpp"
#include "hub/hang_detector.hpp"

namespace moor::hub {

// A job that has no network is an Error, thrown out of the loop.
class Wireup {
public:
    // `meeting` is how long the first rank has waited for all agents to reach the hub.
    Wireup(os::EventLoop& loop, AgentTable& roster, Duration meeting);
    Wireup(const Wireup&) = delete;

    void receive(NodeId node, const rpc::Frame& frame);
    HangDetector& census() { return census_; }

    // All ranks have left, and one has come back.
    void adjourn();
    void resume();

private:
    void collect(NodeId node, rpc::NodeDescription record);
    void proceed();
    void begin_round();
    void begin_vigil();
    rpc::JobStatus describe() const;
    void collect(rpc::PublishAddresses announcement);
    void end_phase(std::string name);
    void explain();

    os::EventLoop& loop_;
    AgentTable& roster_;
    plan::Job job_; // until the choice takes it
    std::size_t records_ = 0;
    Duration link_timeout_ = {};
    plan::SharedSettings settings_; // of the first record
    std::optional<planner::NetworkChoice> choice_;
    std::unique_ptr<ProbeRound> round_;
    std::optional<HealthMonitor> vigil_;
    std::optional<ProbeScheduler> inquest_;
    std::optional<FailoverManager> switchboard_; // only with several rails
    HangDetector census_{loop_, roster_, [this] { return describe(); },
                         [this] { return vigil_ && vigil_->has_outage(); }};
    std::vector<rpc::RankAddress> listings_;
    bool has_noticed_ = false;
    std::size_t announcements_ = 0;
    Instant phase_began_ = Clock::now();
};

} // namespace moor::hub
