// Starting a node's tasks, where the agent is their launcher.
#pragma once

#include "agent/pinboard.hpp"

#include <sys/resource.h>

namespace moor::agent {

// The CPUs for each of that many tasks. An empty set leaves a task unbound. By default the tasks share the
// cores out evenly, which leaves room for their threads, and stay unbound if there are too few.
std::vector<plan::CpuSet> share_cores(const std::vector<plan::CpuSet>& cores, std::size_t tasks,
                                      boot::Binding binding);

class Spawner {
public:
    // Call it before the agent raises its own limits. The agent adopts whatever the tasks leave behind.
    Spawner(const boot::AgentBrief& brief, Pinboard& pinboard);

    // The task dies with the agent.
    pid_t start(std::size_t local);

    // If a task that has ended never got to run the program: why, and the status that a shell would give.
    std::optional<boot::Abort> failure_to_start();

private:
    [[noreturn]] void become_task(Rank rank, const plan::CpuSet& cpus, const boot::Environment& environment);

    const boot::AgentBrief& brief_;
    Pinboard& pinboard_;
    bool uses_network_;
    std::vector<plan::CpuSet> shares_;
    rlimit descriptor_limit_ = {};
    pid_t agent_ = getpid();
    std::pair<Descriptor, Descriptor> errors_; // from exec
};

} // namespace moor::agent
