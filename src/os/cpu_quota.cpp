#include "os/cpu_quota.hpp"

#include "os/cgroup.hpp"
#include "os/kernel_file.hpp"
#include "util/parse_values.hpp"

#include <algorithm>
#include <limits>

namespace moor::os {

double cpu_quota(const std::string& root)
{
    double quota = std::numeric_limits<double>::infinity();
    const std::string own = unified_cgroup(read_kernel_file(root + "/proc/self/cgroup"));
    if (own.empty()) {
        return quota;
    }

    const std::string top = root + cgroup_mount;
    std::string group = top + own;
    for (; group.size() >= top.size(); group.resize(group.rfind('/'))) {
        const std::string limit = read_kernel_file(group + "/cpu.max"); // "150000 100000" or "max 100000"
        const std::size_t space = limit.find(' ');
        const auto allowed = parse_integer(limit.substr(0, space));
        const auto period = parse_integer(limit.substr(space + 1));
        if (allowed && period) {
            quota = std::min(quota, static_cast<double>(*allowed) / static_cast<double>(*period));
        }
    }
    return quota;
}

} // namespace moor::os
