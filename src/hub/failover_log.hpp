// Makes the system log's events for a FailoverManager. It keeps the evidence against a port from the time of
// the fault until the job has found a way round it.
#pragma once

#include "hub/actions.hpp"
#include "hub/probe_scheduler.hpp"
#include "rpc/failover_messages.hpp"

#include <map>
#include <set>

namespace moor::hub {

class FailoverLog {
public:
    FailoverLog(const planner::NetworkChoice& choice, Actions& actions) : choice_(choice), actions_(actions)
    {
    }

    // The evidence for disabling ports. `cause` is what the user is told.
    void note(const plan::NicPort& port, history::Fault fault, const std::string& cause);
    void note(std::uint8_t rail, const plan::FailedProbe& probe, const std::string& cause);
    void note(const rpc::RailError& error, const std::string& cause);

    // The job has a routing that avoids the `disabled` ports. Their nodes now use the `remaining` ones.
    void on_rerouted(const plan::Routing& routing, bool has_moved, const std::set<plan::NicPort>& disabled,
                     const std::vector<plan::NicPort>& remaining);

    void on_active_rail_unusable(const ProbeOutcome& outcome, const std::string& cause);
    void on_reconnecting(const std::string& cause);

private:
    struct Evidence {
        std::vector<history::Fault> faults;
        std::string cause;
    };

    const planner::NetworkChoice& choice_;
    Actions& actions_;
    std::map<plan::NicPort, Evidence> evidence_;
};

} // namespace moor::hub
