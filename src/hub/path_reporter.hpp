// Gathers the ranks' PathEvents for half a second, and tells the user of each fault in one line. Every job
// with a network has one. In a job that can fail over, the FailoverManager first takes out the paths that a
// disabled port explains.
#pragma once

#include "hub/actions.hpp"
#include "hub/failover_log.hpp"
#include "hub/failover_text.hpp"
#include "hub/health_monitor.hpp"
#include "hub/path_evidence.hpp"

#include <array>

namespace moor::hub {

class PathReporter {
public:
    using Outcome = rpc::PathEvent::Outcome;

    PathReporter(const ProvedNetwork& network, HealthMonitor& health, Actions& actions);
    PathReporter(const PathReporter&) = delete;

    // Ignores an event whose ports are not in the plan.
    void on_event(const rpc::PathEvent& event);

    // For Timer::Kind::path_events, or sooner if the job may end.
    bool is_gathering() const { return gathering_for_ != Duration::zero(); }
    void report();

    PathEvidence& evidence(Outcome outcome) { return evidence_.at(static_cast<std::size_t>(outcome)); }

    // While paused, the hub may exit at any moment, so nothing is gathered.
    void pause() { is_paused_ = true; }
    void resume() { is_paused_ = false; }

private:
    bool is_planned(const plan::NicPort& port) const;
    void report_moves();
    void report_reconnections();
    void announce(const std::string& line, bool is_news);

    const planner::NetworkChoice& choice_;
    HealthMonitor& health_;
    Actions& actions_;
    FailoverText text_;
    FailoverLog log_;
    std::array<PathEvidence, static_cast<std::size_t>(Outcome::stuck) + 1> evidence_;
    Duration gathering_for_ = {};
    bool is_paused_ = false;
};

} // namespace moor::hub
