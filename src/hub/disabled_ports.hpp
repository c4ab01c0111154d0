// The NIC ports that failover avoids, and when each may be used again. A port that flaps is held back for
// longer each time, so that ranks do not return to it at every flap.
//
//   State               Event                                      Next state
//   enabled             an outage begins                           disabled, faulty
//   enabled             the ranks' failed paths point to it        disabled, held
//   disabled, faulty    the outage ends                            disabled, held
//   disabled, held      the hold time is over and a probe passes   enabled
//   disabled, held      that probe fails                           disabled, held for twice as long
//   disabled, held      the job has no other route                 enabled
#pragma once

#include "diagnose/link_report.hpp"
#include "hub/actions.hpp"
#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>

namespace moor::hub {

class DisabledPorts {
public:
    using Ports = std::set<plan::NicPort>;

    struct NewlyDisabled {
        std::vector<plan::NicPort> ports; // sorted
        std::vector<std::string> causes;  // each once
    };

    DisabledPorts(const ProvedNetwork& network, Actions& actions);
    DisabledPorts(const DisabledPorts&) = delete;

    // `partner` is the other end of the path on which the port failed.
    void disable(const plan::NicPort& port, std::string cause, std::optional<plan::NicPort> partner);
    void enable(const plan::NicPort& port);
    void restart_hold_times();

    // These return whether the routing should be reconsidered.
    bool on_outage_began(const diagnose::Outage& outage);
    bool on_outage_ended(const diagnose::Outage& outage);
    bool on_timer(const plan::NicPort& port);
    bool on_probe_outcome(const ProbeOutcome& outcome);

    // A task for each rail on which some port's hold time is over. Their outcomes must come back in the same
    // order, unless `forget_probes` is called.
    std::vector<ProbeTask> take_due_probes();
    void forget_probes() { retests_.clear(); }

    // Each of these sets contains the next.
    Ports all() const { return ports_with(&PortState::is_disabled); }
    Ports unrepaired() const { return ports_with(&PortState::is_unrepaired); }
    Ports faulty() const { return ports_with(&PortState::is_faulty); }

    bool is_unrepaired(const plan::NicPort& port) const { return has(port, &PortState::is_unrepaired); }

    // The changes that the user has not been told of. A port is listed as enabled only if it was as disabled.
    std::vector<plan::NicPort> take_newly_enabled() { return std::exchange(newly_enabled_, {}); }
    NewlyDisabled take_newly_disabled();

private:
    struct PortState {
        bool is_disabled = false;
        bool is_unrepaired = false; // it has failed, with no sign of a repair since
        bool is_faulty = false;     // the HealthMonitor sees an outage
        bool is_announced = false;  // the user has been told that it is disabled
        bool needs_probe = false;   // its hold time is over
        int failures = 0;
        std::string cause;
        std::optional<plan::NicPort> partner;
    };

    // For each port under test, its count of failures when the probe was requested.
    using Retest = std::map<plan::NicPort, int>;

    void hold(const plan::NicPort& port);
    std::optional<plan::Path> path_to_probe(const plan::NicPort& port) const;
    bool has(const plan::NicPort& port, bool PortState::*flag) const;
    Ports ports_with(bool PortState::*flag) const;

    const planner::NetworkChoice& choice_;
    Duration link_timeout_;
    Actions& actions_;
    std::map<plan::NicPort, PortState> ports_;
    std::vector<plan::NicPort> newly_enabled_;
    std::deque<Retest> retests_;
};

} // namespace moor::hub
