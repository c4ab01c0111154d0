#include "doctor/node_checks.hpp"

#include "diagnose/candidate_fault.hpp"
#include "diagnose/probe_failure.hpp"
#include "link/ofi/library.hpp"
#include "os/kernel_file.hpp"
#include "os/process.hpp"
#include "os/sysfs.hpp"
#include "plan/rxm_pools.hpp"
#include "planner/score.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <fstream>

namespace moor::doctor {
namespace {

// Enough for a job of about 2000 ranks over TCP.
constexpr rlim_t ample_descriptors = 4096;

// The lowest hard limit on locked memory of any slurmd that runs here, which no job can raise.
plan::LockLimit slurmd_lock_limit()
{
    plan::LockLimit lowest;
    for (const std::string& process : os::list_folder("/proc")) {
        if (!parse_integer(process) || os::read_kernel_file("/proc/" + process + "/comm") != "slurmd") {
            continue;
        }
        std::ifstream limits("/proc/" + process + "/limits");
        for (std::string line; std::getline(limits, line);) {
            if (line.starts_with("Max locked memory")) {
                if (const auto hard = parse_integer(split(line, " ").at(4))) {
                    lowest = std::min<std::uint64_t>(lowest.value_or(*hard), *hard);
                }
            }
        }
    }
    return lowest;
}

void add_problem(NodeReport& report, Severity severity, const char* check, plan::Finding finding)
{
    report.problems.push_back({severity, check, {report.node}, std::move(finding)});
}

void check_lock_limit(NodeReport& report, const char* who, plan::LockLimit limit)
{
    if (!limit || *limit >= plan::limit_for_full_buffers) {
        return;
    }
    plan::Finding finding = plan::lack_of_locked_memory(who, *limit, 1);
    const bool is_enough = *limit >= static_cast<std::uint64_t>(plan::fit_rxm_pools(limit, 1).need);
    if (is_enough) {
        finding.seen =
            fmt::format("{} may lock only {} of memory, so RDMA is slow below {}", who,
                        plan::describe_limit(limit), plan::describe_limit(plan::limit_for_full_buffers));
    }
    add_problem(report, is_enough ? Severity::warning : Severity::fault, "limits", std::move(finding));
}

void check_limits(NodeReport& report, const plan::NodeRecord& node)
{
    const auto has_rdma = [](const plan::Interface& interface) {
        return interface.device && interface.state == plan::LinkState::up &&
               interface.match.verdict == plan::Verdict::allowed;
    };
    if (std::ranges::any_of(node.interfaces, has_rdma)) {
        report.facts.push_back({"locked memory", plan::describe_limit(node.lock_limit)});
        const plan::LockLimit inherited = slurmd_lock_limit();
        check_lock_limit(report, "a job of slurmd's", inherited);
        if (node.lock_limit != inherited) {
            check_lock_limit(report, "a rank", node.lock_limit);
        }
    }
    rlimit files = {};
    getrlimit(RLIMIT_NOFILE, &files);
    report.facts.push_back({"open files", std::to_string(files.rlim_max)});
    if (files.rlim_max < ample_descriptors) {
        add_problem(report, Severity::warning, "limits",
                    {fmt::format("a rank may open only {} files, and over TCP needs two for each peer",
                                 files.rlim_max),
                     "", plan::describe_fault({plan::FaultSource::fabric, EMFILE}).advice});
    }
}

void check_yama(NodeReport& report)
{
    const os::PtraceScope scope = os::ptrace_scope();
    if (scope <= os::PtraceScope::descendants) {
        report.facts.push_back(
            {"single copy", scope == os::PtraceScope::any ? "not limited by Yama" : "within a job step"});
        return;
    }
    report.facts.push_back({"single copy", "forbidden by Yama"});
    add_problem(
        report, Severity::warning, "limits",
        {fmt::format("kernel.yama.ptrace_scope is {}, so large messages within a node are copied twice",
                     static_cast<int>(scope)),
         "", "set it to 1, with which a rank opens its memory only to its own job step"});
}

// A link with no carrier reports no speed, so it may rank below the chosen network although it is the fabric,
// or one of its NICs. Such links are therefore reported separately.
std::vector<plan::Finding> dead_links(const plan::NodeRecord& node)
{
    std::vector<plan::Finding> findings;
    for (const plan::Interface& interface : node.interfaces) {
        const bool is_dead =
            interface.state == plan::LinkState::unplugged || interface.state == plan::LinkState::unmanaged;
        if (is_dead && planner::is_eligible(interface, true) && planner::is_configured(interface)) {
            findings.push_back(
                {fmt::format("{} {} on {}", interface.label(), planner::describe(interface.state), node.name),
                 "a cable or a switch port",
                 "check the link, or name it in the plugin's deny= if jobs are not meant to use it"});
        }
    }
    return findings;
}

void check_network(NodeReport& report, const planner::NetworkChoice& dry_run)
{
    const plan::NodeRecord& node = dry_run.job().nodes[0];
    for (const std::string& warning : dry_run.job().policy.warnings) {
        add_problem(report, Severity::warning, "settings", {warning});
    }
    if (!node.provider_hint.empty()) {
        add_problem(report, Severity::warning, "network", {node.provider_hint});
    }
    if (dry_run.current() == nullptr) {
        add_problem(report, Severity::fault, "network", {diagnose::failure_message(dry_run)});
        return;
    }
    const bool lacks_memory = std::ranges::any_of(report.problems, [](const Problem& problem) {
        return problem.check == "limits" && problem.severity == Severity::fault;
    });
    std::vector<plan::Finding> findings = faults_of_better_candidates(dry_run);
    if (findings.empty()) {
        findings = dead_links(node);
    }
    // After a fault the choice differs from the other nodes', and comparing it would report the fault twice.
    if (findings.empty()) {
        report.facts.push_back({"first choice", fmt::format("{} on {}", dry_run.provider(),
                                                            dry_run.network_of(*dry_run.current()).name)});
    }
    for (plan::Finding& finding : findings) {
        if (!lacks_memory || finding.seen.find("may lock") == std::string::npos) {
            add_problem(report, Severity::fault, "network", std::move(finding));
        }
    }
}

} // namespace

std::vector<plan::Finding> faults_of_better_candidates(const planner::NetworkChoice& choice)
{
    std::vector<plan::Finding> findings;
    for (const planner::Candidate& candidate : choice.ranking().candidates) {
        if (&candidate == choice.current()) {
            break;
        }
        const auto finding = diagnose::diagnose_candidate(choice, candidate);
        if (finding && std::ranges::find(findings, finding->seen, &plan::Finding::seen) == findings.end()) {
            findings.push_back(*finding);
        }
    }
    return findings;
}

void check_node(NodeReport& report, const planner::NetworkChoice& dry_run)
{
    const plan::NodeRecord& node = dry_run.job().nodes[0];
    report.facts.insert(report.facts.begin(), {"Moor", PACKAGE_VERSION});
    if (node.error.empty()) { // a prober has loaded libfabric safely, so this process may too
        const std::uint32_t version = link::ofi::library().version();
        report.facts.push_back({"libfabric", fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version))});
    }
    check_limits(report, node);
    check_yama(report);
    check_network(report, dry_run);
}

} // namespace moor::doctor
