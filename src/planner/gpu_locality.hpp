// Which GPUs a task has been given, and which NICs are nearest to them.
#pragma once

#include "os/gpu_access.hpp"
#include "plan/inventory.hpp"

#include <span>

namespace moor::planner {

// Where a device is in its node. Either part is empty if it is unknown.
struct DeviceLocation {
    std::vector<std::string> pci_path; // names its host bridge, each bridge below that, and last the device
    std::vector<CpuSet> nearby_cpus;   // as in plan::Interface
};

plan::GpuDistance distance_from_gpu(const DeviceLocation& gpu, const DeviceLocation& nic);

// The indices of the GPUs that CUDA will show to a task, in ascending order. None if nothing limits the task,
// because that is how a job without GPUs looks where Slurm does not constrain devices.
std::vector<int> gpus_of_task(std::span<const plan::Gpu> gpus, const os::GpuAccess& access);

// Whether none of `interfaces` is nearer to that GPU than `interface` is.
bool is_nearest_to_gpu(const plan::Interface& interface, std::span<const plan::Interface* const> interfaces,
                       int gpu);

} // namespace moor::planner
