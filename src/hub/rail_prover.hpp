// Proves a job's secondary rails, for a FailoverManager. Those that seemed to work are probed while the ranks
// start. One that fails, or that was dead at the start, is tried again when its links come up, and otherwise
// at growing intervals. Such a retry first probes a few paths that failed before, and all nodes take part
// only once those pass.
#pragma once

#include "hub/actions.hpp"
#include "hub/failover_log.hpp"
#include "hub/failover_text.hpp"
#include "hub/health_monitor.hpp"
#include "hub/probe_scheduler.hpp"

#include <set>
#include <vector>

namespace moor::hub {

class RailProver {
public:
    // Starts the probes. A job on one node has no path to probe, so its working rails are proved at once.
    RailProver(const ProvedNetwork& network, HealthMonitor& health, ProbeScheduler& scheduler,
               Actions& actions);
    RailProver(const RailProver&) = delete;

    plan::Bits proved() const { return proved_; }

    // The rails whose first proof has not ended.
    plan::Bits pending() const { return pending_; }

    // These return whether a rail has been proved.
    bool on_probe_outcome(const ProbeOutcome& outcome);
    bool on_timer(std::uint8_t rail);

    // Removes the faults of the rails that are not proved, since those are no outages of the job.
    void take_faults(NodeId node, std::vector<rpc::NicFault>& faults);

    // The job has no other rail.
    void retry_now();

    // The caller cancels the scheduler's rounds when it pauses this class.
    void pause();
    void resume();

private:
    struct Proof {
        enum class Stage { waiting, sampling, probing_all };

        Stage stage = Stage::waiting;
        int retries = 0;
        bool is_return_news = false;         // it was dead at the start, or the user was told that it failed
        std::vector<plan::Path> sample = {}; // paths that have failed
        std::set<NodeId> watching = {};      // the nodes whose agents report its link events
        std::set<NodeId> down = {};          // those whose link is down
    };

    std::vector<std::uint8_t> unproved_rails() const;
    void await_dead_rail(std::uint8_t rail);
    void probe(std::uint8_t rail);
    void accept(std::uint8_t rail, const std::vector<plan::Path>& paths);
    void on_failure(const ProbeOutcome& outcome);
    void add_to_sample(std::uint8_t rail, const plan::Path& path);
    void watch(std::uint8_t rail, NodeId node);
    void schedule_retry(std::uint8_t rail);
    void release_probers();

    const JobLayout& layout_;
    const planner::NetworkChoice& choice_;
    Duration link_timeout_;
    HealthMonitor& health_;
    ProbeScheduler& scheduler_;
    Actions& actions_;
    FailoverText text_;
    FailoverLog log_;

    std::vector<Proof> proofs_; // by rail
    plan::Bits proved_ = 1;
    plan::Bits pending_ = 0;
    bool is_paused_ = false;
};

} // namespace moor::hub
