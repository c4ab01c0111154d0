// Schedules all probes of a running job. An agent can take part in only one round at a time, so they queue.
//
// Start-up probes only a few pairs of nodes. Any other pair is probed here when its traffic sticks, if the
// path is *essential*: the two nodes have no way round it.
//
//   Purpose          Timeout             Judged by         A failure
//   first_use        3 s                 this class        is retried once, and then ends the job
//   essential_path   MOOR_LINK_TIMEOUT   this class        is an outage, which the HealthMonitor times
//   silent_path      3 s                 FailoverManager   confirms that more than its heartbeats is lost
//   secondary_rail   3 s                 FailoverManager   leaves the rail unused until a retry passes
//   repaired_port    3 s                 FailoverManager   keeps the NIC port disabled for longer
//
// The FailoverManager's rounds go first, in the order in which they were requested.
#pragma once

#include "hub/actions.hpp"
#include "hub/health_monitor.hpp"
#include "hub/path_queue.hpp"
#include "hub/probe_round.hpp"
#include "hub/proved_network.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>

namespace moor::hub {

enum class ProbePurpose { first_use, essential_path, silent_path, secondary_rail, repaired_port };

struct ProbeTask {
    ProbePurpose purpose = {};
    std::uint8_t rail = 0;
    std::vector<plan::Path> paths;
};

struct ProbeOutcome : ProbeTask {
    std::vector<plan::FailedProbe> failed_probes = {}; // in the order of the nodes that sent them

    // Why those nodes have no trial endpoint. If there are any, the probes say nothing about the paths.
    std::map<NodeId, std::string> failed_trials = {};

    const plan::FailedProbe* failure_of(const plan::Path& path) const; // null if there is none
};

class ProbeScheduler {
public:
    ProbeScheduler(const ProvedNetwork& network, HealthMonitor& health, Actions& actions, Instant now);
    ProbeScheduler(const ProbeScheduler&) = delete;

    // A rank's traffic is stuck on an essential path. A path that was just probed is skipped.
    void on_essential_path_stuck(const RailPath& path, bool has_worked, Instant now);

    // These probe a path that has worked, even if it was just probed.
    void probe_essential_path(const RailPath& path);
    void probe_silent_path(const RailPath& path);

    // For a secondary rail or for repaired NIC ports.
    void request(ProbeTask task);

    // Takes an EndpointsOpened or a ProbeResult. If that ends a round for the FailoverManager, it returns the
    // outcome. The caller passes that on and then calls `advance`, so that a retry keeps its place in the
    // queue.
    [[nodiscard]] std::optional<ProbeOutcome> receive(NodeId node, const rpc::Frame& frame, Instant now);

    // Starts the next round if the current one has ended.
    void advance();

    void on_timer() { current_->round.on_timer(); }

    // Why a stalled path could not be probed, the first time that happened. Empty if it never has.
    const std::string& obstacle() const { return obstacle_; }

    // Drops the current round, the requested ones and the waiting paths, since the agents may now exit.
    void cancel_all();

private:
    // For each node, the rail's numbers of the NICs that it opens.
    using OpenNics = std::map<NodeId, std::vector<std::uint8_t>>;

    struct Current {
        ProbeTask task;
        OpenNics open_nics;
        ProbeRound round;
    };

    void request_silent_batch();
    void start_if_idle();
    void start(ProbeTask task);
    ProbeOutcome collect_outcome() const;
    void evaluate_essential_paths(const ProbeOutcome& outcome, Instant now);
    void evaluate_failed_probe(const plan::FailedProbe& probe);
    void note_failed_trials(const ProbeOutcome& outcome);

    const ProvedNetwork& network_;
    HealthMonitor& health_;
    Actions& actions_;
    int next_round_id_;

    PathQueue essential_;
    PathQueue silent_;
    bool has_silent_batch_ = false; // requested or running
    std::deque<ProbeTask> requests_;
    std::optional<Current> current_;

    std::set<RailPath> retried_first_uses_;
    std::string obstacle_;
};

} // namespace moor::hub
