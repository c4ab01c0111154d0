// The part of the survey that lists NVIDIA GPUs, from the kernel module's files. These show all of the node's
// GPUs, whichever of them the reader's cgroup allows.
#include "survey/sources.hpp"

#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::survey {
namespace {

// The lines are like "Device Minor: \t 2".
std::string value_in(const std::string& information, std::string_view label)
{
    for (const std::string& line : split(information, "\n")) {
        if (line.starts_with(label)) {
            return std::string(trim(line.substr(label.size())));
        }
    }
    return "";
}

} // namespace

std::vector<plan::Gpu> read_gpus(NodeFiles& files)
{
    const std::string folder = "/proc/driver/nvidia/gpus";
    std::vector<std::string> addresses = files.list(folder);
    std::ranges::sort(addresses); // version order would put bus 4c before bus 48
    std::vector<plan::Gpu> gpus;
    for (const std::string& address : addresses) {
        const std::string information = files.read(fmt::format("{}/{}/information", folder, address));
        const auto minor = parse_integer(value_in(information, "Device Minor:"));
        if (minor && value_in(information, "GPU Excluded:") != "Yes") {
            gpus.push_back({address, static_cast<int>(*minor), value_in(information, "GPU UUID:")});
        }
    }
    return gpus;
}

} // namespace moor::survey
