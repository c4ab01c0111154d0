// The Slurm steps that take wardens to a job's hosts. One is enough, unless the nodes need different
// requests.
#pragma once

#include "slurm/allocation.hpp"

#include <map>

namespace moor::mpiexec {

struct ProxyStep {
    std::vector<std::string> hosts;
    std::vector<std::string> options = {}; // for srun, beside those that every such step has

    friend bool operator==(const ProxyStep&, const ProxyStep&) = default;
};

using GpuCounts = std::map<std::string, std::int64_t>; // by node

// Reads them from what slurm::job_details gives.
GpuCounts parse_gpu_counts(std::string_view details);

// Before Slurm 23.11, a step that names no GPUs gets a share of them for each of its tasks, and a warden is
// one task. Where that applies, this asks the controller what each node has. Otherwise it is empty.
GpuCounts gpus_to_ask_for(const slurm::Allocation& allocation);

// Each host is in exactly one of the steps.
std::vector<ProxyStep> plan_warden_steps(const slurm::Allocation& allocation,
                                         const std::vector<std::string>& hosts, const GpuCounts& gpus);

} // namespace moor::mpiexec
