// Makes the system log's events about failover. It keeps the evidence against a port from the time of
// the fault until the job has found a way round it.
#pragma once

#include "hub/actions.hpp"
#include "hub/path_evidence.hpp"
#include "hub/probe_scheduler.hpp"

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
    void note(const PathFault& fault, const std::string& cause);

    // The job has a routing that avoids the `disabled` ports. Their nodes now use the `remaining` ones.
    void on_rerouted(const plan::Routing& routing, bool has_moved, const std::set<plan::NicPort>& disabled,
                     const std::vector<plan::NicPort>& remaining);

    void on_active_rail_unusable(const ProbeOutcome& outcome, const std::string& cause);
    void on_reconnected(const std::string& cause);

    // Ranks have left those paths for the ports `now_on`, and nothing has been disabled.
    void on_paths_left(const std::vector<PathFault>& faults, const std::string& cause,
                       const std::vector<plan::NicPort>& now_on);

private:
    struct Evidence {
        std::vector<history::Fault> faults;
        std::string cause;
    };

    void set_destination(history::Event& event, const std::vector<plan::NicPort>& ports) const;

    const planner::NetworkChoice& choice_;
    Actions& actions_;
    std::map<plan::NicPort, Evidence> evidence_;
};

} // namespace moor::hub
