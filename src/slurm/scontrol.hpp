// Runs scontrol for facts that no variable gives. Each result is empty if scontrol is not in the PATH, or
// fails.
#pragma once

#include <cstdint>
#include <string>

namespace moor::slurm {

// Such as "22.05.8".
std::string slurm_version();

// What `scontrol --details show job` prints.
std::string job_details(std::int64_t job);

} // namespace moor::slurm
