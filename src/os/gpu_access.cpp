#include "os/gpu_access.hpp"

#include "os/sysfs.hpp"
#include "util/parse_values.hpp"

#include <unistd.h>

namespace moor::os {

// access() obeys the devices cgroup as open() does, but does not wake the GPU, which can take a second.
GpuAccess own_gpu_access(const Environment& environment, const std::string& root)
{
    constexpr std::string_view prefix = "nvidia";
    const std::string folder = root + "/dev/";
    if (access((folder + "nvidiactl").c_str(), F_OK) != 0) {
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

} // namespace moor::os
