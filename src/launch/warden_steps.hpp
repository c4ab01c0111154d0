// The Slurm steps that take wardens to a job's hosts. One is enough, unless the nodes need different
// requests.
#pragma once

#include "boot/allocation.hpp"

namespace moor::launch {

struct WardenStep {
    std::vector<std::string> hosts;
    std::vector<std::string> options = {}; // for srun, beside those that every such step has

    friend bool operator==(const WardenStep&, const WardenStep&) = default;
};

// Each host is in exactly one of the steps.
std::vector<WardenStep> plan_warden_steps(const boot::Allocation& allocation,
                                          const std::vector<std::string>& hosts);

} // namespace moor::launch
