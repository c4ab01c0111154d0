// The NIC and the CPUs that each of a node's tasks is given before it runs.
#pragma once

#include "boot/messages.hpp"

namespace moor::agent {

// Where the launcher is, if it says so.
std::vector<plan::IpAddress> launcher_addresses(const boot::Environment& environment);

// The node's inventory for a job with that environment.
plan::Inventory survey_node(const boot::AgentBrief& brief, const plan::Policy& policy);

class Pinboard {
public:
    explicit Pinboard(const boot::AgentBrief& brief) : brief_(brief), tasks_(brief.ranks.size()) {}

    // The first call surveys the node. On any trouble the task stays unpinned: the step may not be MPI, and
    // MPI_Init will meet the same trouble and report it.
    boot::Pinned pin(std::size_t local, const plan::CpuSet& allowed, bool may_narrow);

    const std::vector<plan::Task>& tasks() const { return tasks_; }

private:
    const boot::AgentBrief& brief_;
    std::vector<plan::Task> tasks_;
    std::optional<plan::Inventory> inventory_;
    std::vector<const plan::Interface*> choice_;
    bool binds_ = false;
};

} // namespace moor::agent
