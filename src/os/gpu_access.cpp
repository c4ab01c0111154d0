#include "os/gpu_access.hpp"

#include "os/kernel_file.hpp"
#include "os/sysfs.hpp"
#include "util/parse_values.hpp"

#include <unistd.h>

namespace moor::os {
namespace {

bool has_nvidia_driver(const std::string& root)
{
    return access((root + "/dev/nvidiactl").c_str(), F_OK) == 0;
}

} // namespace

// access() obeys the devices cgroup as open() does, but does not wake the GPU, which can take a second.
GpuAccess own_gpu_access(const Environment& environment, const std::string& root)
{
    constexpr std::string_view prefix = "nvidia";
    const std::string folder = root + "/dev/";
    if (!has_nvidia_driver(root)) {
        return {};
    }
    GpuAccess found = {{}, get_variable(environment, "CUDA_VISIBLE_DEVICES")};
    for (const std::string& name : list_folder(folder)) {
        const auto minor =
            name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
        if (minor && access((folder + name).c_str(), R_OK | W_OK) == 0) {
            found.minors.push_back(static_cast<int>(*minor));
        }
    }
    return found;
}

// A GPU that can compute has a render node, which a server's display controller lacks.
std::string other_gpu_vendor(const std::string& root)
{
    if (has_nvidia_driver(root)) {
        return "";
    }
    const std::string folder = root + "/sys/class/drm/";
    bool has_intel = false;
    for (const std::string& name : list_folder(folder)) {
        const std::string pci_vendor =
            name.starts_with("renderD") ? read_kernel_file(folder + name + "/device/vendor") : "";
        if (pci_vendor == "0x1002") {
            return "AMD"; // an Intel GPU beside it is likely to be the processor's
        }
        has_intel = has_intel || pci_vendor == "0x8086";
    }
    return has_intel ? "Intel" : "";
}

} // namespace moor::os
