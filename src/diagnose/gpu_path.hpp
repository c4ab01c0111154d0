// The explanation's line on how GPU memory reaches the network.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// Empty unless the job has a network, and a GPU on some node.
std::string describe_gpu_path(const planner::NetworkChoice& choice);

} // namespace moor::diagnose
