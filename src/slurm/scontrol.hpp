// Runs scontrol and squeue for facts that no variable gives. Each result is empty if the command is not in
// the PATH, or fails.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace moor::slurm {

// Such as "22.05.8".
std::string slurm_version();

// What `scontrol --details show job` prints.
std::string job_details(std::int64_t job);

struct JobOwner {
    uid_t user = 0;
    gid_t group = 0;
};

std::optional<JobOwner> owner_of_job(std::int64_t job);

// How many nodes a running job has.
std::optional<std::int64_t> job_node_count(std::int64_t job);

} // namespace moor::slurm
