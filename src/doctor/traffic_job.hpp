// Runs the traffic program as a job of its own, with its own hub and agents. Whatever happens to that job,
// the doctors survive, and know in which step it happened.
#pragma once

#include "doctor/group.hpp"
#include "doctor/report.hpp"
#include "doctor/watched_child.hpp"
#include "plan/policy.hpp"

namespace moor::doctor {

// What one run of the job has printed.
struct TrafficRun {
    struct NodeOutput {
        std::string nodes; // all that printed the same
        ChildOutput output;

        void fields(auto& visit)
        {
            visit("nodes", nodes);
            output.fields(visit);
        }
    };

    std::string first_step;
    std::vector<std::string> messages = {}; // from its hub
    std::vector<NodeOutput> outputs = {};
    std::string network_report = {}; // as MOOR_EXPLAIN=json prints it

    void fields(auto& visit)
    {
        visit("first_step", first_step);
        visit("messages", messages);
        visit("outputs", outputs);
    }
};

// Every member of the group must call this. The job has a rank on each node, or two if there is only one
// node. If it does not finish a step, it is run again from the next one, a few times at most.
//
// On the leader, it sets the traffic in `report`, adds its problems, and calls `on_run` after each run.
void run_traffic_job(NodeGroup& group, const plan::PolicySources& sources, Duration patience, Report& report,
                     const std::function<void(TrafficRun)>& on_run);

} // namespace moor::doctor
