// The Slurm steps that take wardens to a job's hosts. One is enough, unless the nodes need different
// requests.
#pragma once

#include "boot/allocation.hpp"

#include <map>

namespace moor::launch {

struct WardenStep {
    std::vector<std::string> hosts;
    std::vector<std::string> options = {}; // for srun, beside those that every such step has

    friend bool operator==(const WardenStep&, const WardenStep&) = default;
};

using GpuCounts = std::map<std::string, std::int64_t>; // by node

// Reads them from what boot::job_details gives.
GpuCounts parse_gpu_counts(std::string_view details);

// Before Slurm 23.11, a step that names no GPUs gets a share of them for each of its tasks, and a warden is
// one task. Where that applies, this asks the controller what each node has. Otherwise it is empty.
GpuCounts gpus_to_ask_for(const boot::Allocation& allocation);

// Each host is in exactly one of the steps.
std::vector<WardenStep> plan_warden_steps(const boot::Allocation& allocation,
                                          const std::vector<std::string>& hosts, const GpuCounts& gpus);

} // namespace moor::launch
