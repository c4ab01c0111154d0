// Checks Slurm's configuration on this node, and Moor's plugins in it.
#include "doctor/node_checks.hpp"

#include "slurm/scontrol.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <memory>

namespace moor::doctor {
namespace {

// Slurm's releases are YY.MM.MICRO. A SPANK plugin must match the first two, and an MPI plugin all three.
std::optional<plan::Finding> check_plugin(const std::string& path, const std::string& slurm,
                                          bool must_match_micro)
{
    const std::unique_ptr<void, int (*)(void*)> plugin(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL), dlclose);
    const auto* number =
        plugin ? static_cast<const std::uint32_t*>(dlsym(plugin.get(), "plugin_version")) : nullptr;
    if (number == nullptr) {
        return plan::Finding{fmt::format("Slurm cannot load the plugin: {}", dlerror()), "",
                             "install Moor at the same path on all nodes, readable by all users"};
    }
    const std::string release = fmt::format("{}.{:02}.", *number >> 16, *number >> 8 & 0xff);
    const std::string built_for = release + std::to_string(*number & 0xff);
    if (slurm.empty() ||
        (must_match_micro ? slurm.substr(0, slurm.find('-')) == built_for : slurm.starts_with(release))) {
        return std::nullopt;
    }
    return plan::Finding{
        fmt::format("{} was built for Slurm {}, and this node runs {}", path, built_for, slurm),
        "Slurm has been upgraded", "build and install Moor again"};
}

} // namespace

void check_slurm(NodeReport& report, const survey::SlurmSetup& setup)
{
    const auto add_problem = [&](Severity severity, std::optional<plan::Finding> finding) {
        if (finding) {
            report.problems.push_back({severity, "slurm", {report.node}, std::move(*finding)});
        }
    };
    if (setup.configuration.empty()) {
        report.facts.push_back({"Slurm", "not configured, or configless with no slurmd here"});
        return;
    }
    if (access(setup.configuration.c_str(), R_OK) != 0) { // scontrol would try for a minute
        add_problem(Severity::fault, {{setup.configuration + " cannot be read", "",
                                       "correct SLURM_CONF, or let all users read the file"}});
        return;
    }
    const std::string version = slurm::slurm_version();
    report.facts.push_back({"Slurm", version.empty() ? "unknown" : version});
    report.facts.push_back({"plugin", std::string(trim(setup.spank_plugin.value_or("none") + " " +
                                                       join(setup.plugin_arguments, " ")))});

    const bool is_default = setup.mpi_default == "moor";
    if (!setup.mpi_plugin.empty()) {
        add_problem(is_default ? Severity::fault : Severity::warning,
                    check_plugin(setup.mpi_plugin, version, true));
    }
    if (setup.spank_plugin && setup.spank_plugin->starts_with('/')) { // otherwise only Slurm knows the folder
        add_problem(Severity::fault, check_plugin(*setup.spank_plugin, version, false));
    } else if (!setup.spank_plugin && !is_default) {
        plan::Finding finding = {
            setup.plugstack + " does not load spank_moor.so, so jobs need srun --mpi=, and start more slowly",
            "", "add the line: optional PREFIX/lib/slurm/spank_moor.so"};
        if (setup.is_configless) {
            finding.cause = "the site is configless, and the controller sends no file from another folder";
            finding.advice += ", to the controller's plugstack.conf itself, and run scontrol reconfigure";
        }
        add_problem(Severity::warning, finding);
    }
}

} // namespace moor::doctor
