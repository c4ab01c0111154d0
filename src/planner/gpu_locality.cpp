#include "planner/gpu_locality.hpp"

#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <algorithm>

namespace moor::planner {
namespace {

// The GPUs, among the `usable`, that one entry of CUDA_VISIBLE_DEVICES may mean. None if it is invalid.
std::vector<int> gpus_named(std::string_view name, std::span<const plan::Gpu> gpus,
                            const std::vector<int>& usable)
{
    // CUDA numbers only the GPUs that the process can open. Those of one model are in PCI order.
    if (const auto ordinal = parse_integer(name)) {
        return *ordinal >= 0 && *ordinal < std::ssize(usable) ? std::vector{usable[*ordinal]}
                                                              : std::vector<int>{};
    }

    // A MIG instance is "MIG-GPU-UUID/1/0", or has a UUID of its own, whose GPU only the driver knows.
    constexpr std::string_view mig = "MIG-";
    if (name.starts_with(mig)) {
        name = name.substr(mig.size(), name.find('/') - mig.size());
        if (!name.starts_with("GPU-")) {
            return usable;
        }
    }

    // A UUID may be cut short, as long as it fits only one GPU.
    std::vector<int> matches;
    for (const int index : usable) {
        if (name.starts_with("GPU-") && lowercase(gpus[index].uuid).starts_with(lowercase(name))) {
            matches.push_back(index);
        }
    }
    return matches.size() == 1 ? matches : std::vector<int>{};
}

} // namespace

plan::GpuDistance distance_from_gpu(const DeviceLocation& gpu, const DeviceLocation& nic)
{
    const auto fork = std::ranges::mismatch(gpu.pci_path, nic.pci_path).in1;
    const auto shared_levels = fork - gpu.pci_path.begin();
    if (shared_levels > 1) { // one root port leads to both
        const auto bridges = std::max<std::ptrdiff_t>(gpu.pci_path.end() - fork - 1, 0);
        return {plan::Enclosure::pcie_switch, static_cast<std::uint8_t>(bridges)};
    }
    if (shared_levels == 1) {
        return {plan::Enclosure::host_bridge};
    }
    if (gpu.nearby_cpus.empty() || nic.nearby_cpus.empty()) {
        return {};
    }
    if (gpu.nearby_cpus.front() == nic.nearby_cpus.front()) {
        return {plan::Enclosure::numa_node};
    }
    const auto whole_machine = gpu.nearby_cpus.end() - 1;
    const auto shared_cpus = std::ranges::find_first_of(gpu.nearby_cpus, nic.nearby_cpus);
    return {shared_cpus < whole_machine ? plan::Enclosure::package : plan::Enclosure::machine};
}

std::vector<int> gpus_of_task(std::span<const plan::Gpu> gpus, const os::GpuAccess& access)
{
    std::vector<int> usable;
    for (int index = 0; index < std::ssize(gpus); ++index) {
        if (std::ranges::count(access.minors, gpus[index].minor) != 0) {
            usable.push_back(index);
        }
    }
    if (!access.visible_devices) {
        return usable.size() < gpus.size() ? usable : std::vector<int>{};
    }

    std::vector<int> visible;
    for (const std::string& name : split(*access.visible_devices, ",")) {
        const std::vector<int> named = gpus_named(name, gpus, usable);
        if (named.empty()) {
            break; // CUDA ignores all that follows an invalid entry
        }
        visible.insert(visible.end(), named.begin(), named.end());
    }
    std::erase_if(usable, [&](int index) { return std::ranges::count(visible, index) == 0; });
    return usable;
}

bool is_nearest_to_gpu(const plan::Interface& interface, std::span<const plan::Interface* const> interfaces,
                       int gpu)
{
    return std::ranges::none_of(interfaces, [&](const plan::Interface* other) {
        return other->distance_from_gpu(gpu) < interface.distance_from_gpu(gpu);
    });
}

} // namespace moor::planner
