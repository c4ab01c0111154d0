#include "os/cgroup.hpp"

#include "os/kernel_file.hpp"

#include <fmt/core.h>

#include <fstream>

namespace moor::os {

std::string unified_cgroup(const std::string& listing)
{
    const std::string lines = "\n" + listing;
    constexpr std::string_view unified = "\n0::/";
    const std::size_t line = lines.find(unified);
    if (line == std::string::npos) {
        return "";
    }
    const std::size_t start = line + unified.size() - 1;
    return lines.substr(start, lines.find('\n', start) - start);
}

std::string cgroup_of(pid_t process)
{
    return unified_cgroup(read_kernel_file(fmt::format("/proc/{}/cgroup", process)));
}

std::vector<pid_t> processes_in_cgroup(const std::string& group)
{
    std::vector<pid_t> processes;
    std::ifstream file(cgroup_mount + group + "/cgroup.procs");
    for (pid_t process = 0; file >> process;) {
        processes.push_back(process);
    }
    return processes;
}

} // namespace moor::os
