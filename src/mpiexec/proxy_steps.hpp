// Plans the Slurm steps that start proxies on a job's hosts. One step is enough, unless the nodes need
// different resource requests.
#pragma once

#include "slurm/allocation.hpp"

#include <map>

namespace moor::mpiexec {

struct ProxyStep {
    std::vector<std::string> hosts;
    std::vector<std::string> options = {}; // srun options beyond those that all proxy steps have

    friend bool operator==(const ProxyStep&, const ProxyStep&) = default;
};

using GpuCounts = std::map<std::string, std::int64_t>; // by node

// Parses the output of slurm::job_details.
GpuCounts parse_gpu_counts(std::string_view details);

// Before Slurm 23.11, a step that requests no GPUs gets only a share of them for each of its tasks, and a
// proxy is one task. Where that applies, this asks the controller how many each node has. Otherwise it is
// empty.
GpuCounts gpus_to_request(const slurm::Allocation& allocation);

// Each host is in exactly one of the steps.
std::vector<ProxyStep> plan_proxy_steps(const slurm::Allocation& allocation,
                                        const std::vector<std::string>& hosts, const GpuCounts& gpus);

} // namespace moor::mpiexec
