#include "slurm/scontrol.hpp"

#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <memory>

namespace moor::slurm {
namespace {

std::string output_of(std::string_view words)
{
    const std::string command = fmt::format("timeout 20 {} </dev/null 2>/dev/null", words);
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
    const auto words = split(output_of("scontrol --version"), " \n"); // "slurm-wlm 22.05.8"
    return words.size() == 2 ? words[1] : "";
}

std::string job_details(std::int64_t job)
{
    return output_of(fmt::format("scontrol --details show job {}", job));
}

// In scontrol's output, a job's name could pass for its UserId.
std::optional<JobOwner> owner_of_job(std::int64_t job)
{
    const auto words =
        split(output_of(fmt::format("squeue --noheader --jobs={} --format='%U %G'", job)), " \n");
    const auto user = words.size() >= 2 ? parse_integer(words[0]) : std::nullopt;
    const auto group = words.size() >= 2 ? parse_integer(words[1]) : std::nullopt;
    if (!user || !group) {
        return std::nullopt;
    }
    return JobOwner{static_cast<uid_t>(*user), static_cast<gid_t>(*group)};
}

std::optional<std::int64_t> job_node_count(std::int64_t job)
{
    const auto words = split(output_of(fmt::format("squeue --noheader --jobs={} --format=%D", job)), "\n");
    return words.empty() ? std::nullopt : parse_integer(words.front());
}

} // namespace moor::slurm
