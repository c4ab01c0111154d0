// The settings by which other MPIs are asked to accept the memory of GPUs that Moor does not support.
#pragma once

#include "plan/policy.hpp"

namespace moor::plan {

// One warning for all such settings in the environment. Empty if there are none.
std::string unsupported_gpu_warning(const PolicySources& sources);

} // namespace moor::plan
