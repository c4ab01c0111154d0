// Tests the paths that ranks have come to doubt while the job runs.
//
// Start-up probes only a few pairs of nodes. Any other pair gets the same test, deadline and message here,
// when its first traffic sticks. A path that has worked gets MOOR_LINK_TIMEOUT to come back.
#pragma once

#include "hub/health_monitor.hpp"
#include "hub/probe_round.hpp"

#include <deque>
#include <tuple>

namespace moor::hub {

constexpr auto first_use_patience = std::chrono::seconds(3);

// A rank that waits for a busy peer doubts the path again and again.
constexpr auto proof_lasts = std::chrono::seconds(10);

constexpr int paths_per_node = 16;

// A path that is dead on first use is an Error, thrown out of the loop. Any other is the vigil's to judge.
class ProbeScheduler {
public:
    // `proved` is the round that the network passed.
    ProbeScheduler(os::EventLoop& loop, AgentTable& roster, const planner::NetworkChoice& choice,
                   const ProbeRound::Order& proved, HealthMonitor& vigil);
    ProbeScheduler(const ProbeScheduler&) = delete;

    using Counted = std::function<void(const std::vector<plan::Vote>&)>;

    void doubt(const rpc::PathSuspect& doubt);
    void doubt(std::uint8_t rail, const plan::Path& path, bool has_worked);

    // Runs somebody else's round, ahead of any doubt. An agent can take part in only one at a time.
    void request(ProbeRound::Order order, Counted counted);

    // For a path whose heartbeats have stopped.
    void suspect(std::uint8_t rail, const plan::Path& path);

    // Drops all doubts: every message has arrived, and the agents may go.
    void adjourn();

    // Null between rounds.
    ProbeRound* round() const { return round_.get(); }

private:
    struct RailPath : plan::Path {
        std::uint8_t rail = 0;

        friend bool operator<(const RailPath& one, const RailPath& other)
        {
            return std::tie(one.rail, one.from, one.to, one.from_nic, one.to_nic) <
                   std::tie(other.rail, other.from, other.to, other.from_nic, other.to_nic);
        }
    };

    std::uint8_t lane_of(const plan::Location& place) const;
    void proceed();
    void run(ProbeRound::Order order, Counted counted);
    void begin_round();
    void count(const std::vector<plan::Vote>& votes);
    void weigh_failed_probe(const plan::FailedProbe& probe);
    void weigh_failed_trial(NodeId node, const plan::FailedTrial& trial);

    os::EventLoop& loop_;
    AgentTable& roster_;
    const planner::NetworkChoice& choice_;
    HealthMonitor& vigil_;
    Duration link_timeout_;
    int next_wave_;
    std::map<RailPath, Instant> proved_;
    std::map<RailPath, bool> doubted_; // with whether it has ever worked
    std::set<RailPath> retried_;
    std::deque<std::pair<ProbeRound::Order, Counted>> requests_;
    std::uint8_t rail_ = 0; // of the doubts that are being tested
    std::unique_ptr<ProbeRound> round_;
    bool has_warned_ = false;
};

} // namespace moor::hub
