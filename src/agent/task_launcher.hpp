// Starting a node's tasks, where the agent is their launcher.
#pragma once

#include "agent/foreign_mpi.hpp"
#include "agent/nic_assigner.hpp"

#include <sys/resource.h>

#include <map>

namespace moor::agent {

// The CPUs for each of that many tasks. An empty set leaves a task unbound. `units` are the parts that the
// binding names, and the tasks take turns at the `groups`, of which there may be none.
std::vector<CpuSet> share_cpus(const std::vector<CpuSet>& units, const std::vector<CpuSet>& groups,
                               std::size_t tasks, const rpc::Binding& binding);

// Gives the end for the task to write to. The agent's parent gets the other.
os::Descriptor open_stream(const rpc::OutputStream& stream, bool as_terminal);

class TaskLauncher {
public:
    // Call it before the agent raises its own limits. The agent adopts whatever the tasks leave behind.
    TaskLauncher(const rpc::AgentConfig& brief, NicAssigner& pinboard, ForeignMpiListener& foreign_mpi);

    // The task dies with the agent.
    pid_t start(std::size_t local);

    // If a task that has ended never got to run the program: why, and the status that a shell would give.
    std::optional<rpc::Abort> failure_to_start();

private:
    struct Task {
        Rank rank = 0;
        int application = 0;
        CpuSet cpus;
        os::Environment environment;
        os::Descriptor output = {}; // none to keep the agent's
        os::Descriptor errors = {};
    };

    const os::Environment& environment_of(int application);
    [[noreturn]] void become_task(const Task& task);
    [[noreturn]] void give_up(int application, bool has_folder);

    const rpc::AgentConfig& brief_;
    NicAssigner& pinboard_;
    ForeignMpiListener& foreign_mpi_;
    std::map<int, os::Environment> environments_; // by application
    bool uses_network_;
    std::vector<CpuSet> shares_;
    rlimit descriptor_limit_ = {};
    pid_t agent_ = getpid();
    std::pair<os::Descriptor, os::Descriptor> errors_; // from exec
};

} // namespace moor::agent
