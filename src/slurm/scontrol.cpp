#include "slurm/scontrol.hpp"

#include "util/strings.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <memory>

namespace moor::slurm {
namespace {

std::string run_scontrol(std::string_view arguments)
{
    const std::string command = fmt::format("timeout 20 scontrol {} </dev/null 2>/dev/null", arguments);
    const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "re"), pclose);
    std::string text;
    for (char line[4096]; output && fgets(line, sizeof line, output.get()) != nullptr;) {
        text += line;
    }
    return text;
}

} // namespace

std::string slurm_version()
{
    const auto words = split(run_scontrol("--version"), " \n"); // "slurm-wlm 22.05.8"
    return words.size() == 2 ? words[1] : "";
}

std::string job_details(std::int64_t job)
{
    return run_scontrol(fmt::format("--details show job {}", job));
}

} // namespace moor::slurm
