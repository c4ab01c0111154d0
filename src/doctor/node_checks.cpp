#include "doctor/node_checks.hpp"

#include "diagnose/probe_failure.hpp"
#include "link/ofi/library.hpp"
#include "os/kernel_file.hpp"
#include "os/sysfs.hpp"
#include "plan/rxm_pools.hpp"
#include "planner/score.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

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

void complain(NodeReport& checkup, Severity severity, const char* check, plan::Finding finding)
{
    checkup.problems.push_back({severity, check, {checkup.node}, std::move(finding)});
}

void check_lock_limit(NodeReport& checkup, const char* who, plan::LockLimit limit)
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
    complain(checkup, is_enough ? Severity::warning : Severity::fault, "limits", std::move(finding));
}

void check_limits(NodeReport& checkup, const plan::NodeRecord& node)
{
    const auto has_rdma = [](const plan::Interface& interface) {
        return interface.device && interface.state == plan::LinkState::up &&
               interface.match.verdict == plan::Verdict::allowed;
    };
    if (std::ranges::any_of(node.interfaces, has_rdma)) {
        checkup.facts.push_back({"locked memory", plan::describe_limit(node.lock_limit)});
        const plan::LockLimit inherited = slurmd_lock_limit();
        check_lock_limit(checkup, "a job of slurmd's", inherited);
        if (node.lock_limit != inherited) {
            check_lock_limit(checkup, "a rank", node.lock_limit);
        }
    }
    rlimit files = {};
    getrlimit(RLIMIT_NOFILE, &files);
    checkup.facts.push_back({"open files", std::to_string(files.rlim_max)});
    if (files.rlim_max < ample_descriptors) {
        complain(checkup, Severity::warning, "limits",
                 {fmt::format("a rank may open only {} files, and over TCP needs two for each peer",
                              files.rlim_max),
                  "", plan::describe_fault({plan::FaultSource::fabric, EMFILE}).advice});
    }
}

// A link with no carrier tells no speed, so it may rank low although it is the fabric, or one of its lanes.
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

void check_network(NodeReport& checkup, const planner::NetworkChoice& rehearsal)
{
    const plan::NodeRecord& node = rehearsal.job().nodes[0];
    for (const std::string& warning : rehearsal.job().policy.warnings) {
        complain(checkup, Severity::warning, "settings", {warning});
    }
    if (!node.provider_hint.empty()) {
        complain(checkup, Severity::warning, "network", {node.provider_hint});
    }
    if (rehearsal.current() == nullptr) {
        complain(checkup, Severity::fault, "network", {diagnose::failure_message(rehearsal)});
        return;
    }
    const bool lacks_memory = std::ranges::any_of(checkup.problems, [](const Problem& complaint) {
        return complaint.check == "limits" && complaint.severity == Severity::fault;
    });
    std::vector<plan::Finding> findings = obstacles_of(rehearsal);
    if (findings.empty()) {
        findings = dead_links(node);
    }
    if (findings.empty()) { // otherwise it differs from the other nodes' for a reason that is given
        checkup.facts.push_back(
            {"first choice",
             fmt::format("{} on {}", rehearsal.provider(), rehearsal.network_of(*rehearsal.current()).name)});
    }
    for (plan::Finding& finding : findings) {
        if (!lacks_memory || finding.seen.find("may lock") == std::string::npos) {
            complain(checkup, Severity::fault, "network", std::move(finding));
        }
    }
}

} // namespace

std::vector<plan::Finding> obstacles_of(const planner::NetworkChoice& choice)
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

void check_node(NodeReport& checkup, const planner::NetworkChoice& rehearsal)
{
    const plan::NodeRecord& node = rehearsal.job().nodes[0];
    checkup.facts.insert(checkup.facts.begin(), {"Moor", PACKAGE_VERSION});
    if (node.error.empty()) { // so it has loaded in a prober
        const std::uint32_t version = link::ofi::library().version();
        checkup.facts.push_back({"libfabric", fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version))});
    }
    check_limits(checkup, node);
    check_network(checkup, rehearsal);
}

} // namespace moor::doctor
