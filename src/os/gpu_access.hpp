// Which GPUs a process may use, read without loading any vendor's library.
#pragma once

#include "os/environment.hpp"

namespace moor::os {

// What limits its use of NVIDIA's GPUs.
struct GpuAccess {
    std::vector<int> minors;                         // each N for which it may open /dev/nvidiaN
    std::optional<std::string> visible_devices = {}; // CUDA_VISIBLE_DEVICES

    void fields(auto& visit) { visit.all(minors, visible_devices); }
};

// For this process, if it had that environment. Each task must ask for itself, because ConstrainDevices=yes
// gives each its own cgroup. `root` is empty outside tests.
GpuAccess own_gpu_access(const Environment& environment, const std::string& root = "");

// "AMD" or "Intel" if the node has a GPU of theirs and none of NVIDIA's, and otherwise empty.
std::string other_gpu_vendor(const std::string& root = "");

} // namespace moor::os
