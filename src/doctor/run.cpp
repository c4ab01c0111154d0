#include "doctor/run.hpp"

#include "agent/dry_run.hpp"
#include "agent/nic_assigner.hpp"
#include "diagnose/probe_failure.hpp"
#include "doctor/analysis.hpp"
#include "doctor/capture.hpp"
#include "doctor/group.hpp"
#include "doctor/node_checks.hpp"
#include "doctor/rounds.hpp"
#include "planner/nic_assignment.hpp"
#include "planner/score.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/step_config.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"
#include "util/settings.hpp"

#include <set>

namespace moor::doctor {
namespace {

// The interfaces for the group's own messages: the management network if it is known, and otherwise all but
// those that a job would take.
std::vector<std::string> control_interfaces()
{
    const plan::Inventory inventory = survey::read_node({}, agent::launcher_addresses(os::own_environment()));
    const auto best = planner::preferred_interfaces(inventory.interfaces, {}, 2);
    std::vector<std::string> management;
    std::vector<std::string> others;
    for (const plan::Interface& interface : inventory.interfaces) {
        if (planner::is_eligible(interface, true) && planner::is_configured(interface) &&
            interface.state == plan::LinkState::up &&
            (interface.management || std::ranges::count(best, &interface) == 0)) {
            (interface.management ? management : others).push_back(interface.name);
        }
    }
    return management.empty() ? others : management;
}

// Reports faults that no single node can see, such as an address that two nodes have.
void check_across_nodes(Report& report, const planner::NetworkChoice& choice)
{
    std::set<std::string> explained;
    for (const Problem& problem : report.problems) {
        if (problem.severity == Severity::fault &&
            (problem.check == "network" || problem.check == "limits")) {
            explained.insert(problem.nodes.begin(), problem.nodes.end());
        }
    }
    Problem problem = {Severity::fault, "network", {}, {}};
    for (std::size_t node = 0; node < report.nodes.size(); node++) {
        const bool was_tried = !report.trials.empty() && !report.trials[0].nics[node].label.empty();
        if (!was_tried && !explained.contains(report.nodes[node].node)) {
            problem.nodes.push_back(report.nodes[node].node);
        }
    }
    const std::vector<plan::Finding> faults = faults_of_better_candidates(choice);
    if (explained.empty() && (choice.current() == nullptr || !faults.empty())) {
        problem.finding =
            choice.current() == nullptr ? plan::Finding{diagnose::failure_message(choice)} : faults[0];
        problem.nodes = problem.nodes.empty() ? report.names() : problem.nodes;
    } else if (!problem.nodes.empty() && !report.trials.empty()) {
        problem.finding = {fmt::format("the node cannot use {} on {}, as others do",
                                       report.trials[0].provider, report.trials[0].network),
                           "", "mend the other faults, and run doctor again"};
    } else {
        return;
    }
    report.problems.push_back(std::move(problem));
}

// The launcher's options apply wherever doctor was not given its own.
void adopt_launcher_options(plan::PolicySources& sources, std::vector<std::string> plugin_arguments)
{
    const rpc::NetworkOptions launcher = rpc::own_network_options();
    sources.iface = sources.iface ? sources.iface : launcher.iface;
    sources.provider = sources.provider ? sources.provider : launcher.provider;
    if (sources.site.empty()) {
        sources.site = std::move(plugin_arguments);
    }
}

std::vector<std::string> providers_that_failed(const planner::NetworkChoice& dry_run)
{
    std::vector<std::string> providers;
    for (const plan::RoundResult& round : dry_run.job().rounds) {
        providers.push_back(round.provider);
    }
    std::erase(providers, dry_run.provider()); // this one failed only on another network
    return providers;
}

std::optional<Report> run_as_member(NodeGroup& group, const Options& options, const survey::SlurmSetup& slurm,
                                    const planner::NetworkChoice& dry_run, std::optional<Capture>& capture)
{
    NodeReport own = {group.node_name()};
    check_slurm(own, slurm);
    check_node(own, dry_run);
    plan::NodeRecord record = dry_run.job().nodes[0];
    record.name = own.node;
    Report report = {group.gather(own)};
    std::vector<plan::NodeRecord> records = group.gather(record);
    const auto unopened = group.gather(providers_that_failed(dry_run));

    if (group.is_leader()) {
        report.problems = compare_facts(report.nodes);
    }
    for (const NodeReport& node : report.nodes) {
        report.problems.insert(report.problems.end(), node.problems.begin(), node.problems.end());
    }
    if (capture) { // before the rounds, in which a provider can take doctor itself down
        capture->run(group, own, report);
    }
    if (!group.is_leader()) {
        follow_rounds(group, options, dry_run.job());
        return std::nullopt;
    }
    if (group.size() > 1) {
        if (capture) {
            capture->save("measuring the paths", report);
        }
        const planner::NetworkChoice choice({dry_run.job().policy,
                                             plan::Placement::blocks(std::vector<int>(group.size(), 1)),
                                             std::move(records)});
        lead_rounds(group, options, dry_run.job(), choice.job(), unopened, report);
        check_across_nodes(report, choice);
    }
    report.problems = merge_problems(std::move(report.problems));
    if (capture) {
        capture->save("finished", report);
    }
    return report;
}

} // namespace

std::optional<Report> run(Options options)
{
    const survey::SlurmSetup slurm = survey::read_slurm_setup();
    adopt_launcher_options(options.sources, slurm.plugin_arguments);
    survey::NodeSnapshot snapshot;
    const planner::NetworkChoice dry_run =
        agent::dry_run_choice(options.sources, "the node", &snapshot); // so that findings fold
    std::optional<Capture> capture;
    if (!options.capture.empty()) {
        capture.emplace(options, dry_run, std::move(snapshot));
    }

    // The user's selection applies to the network that is measured, and must not restrict the group's own.
    std::ranges::for_each(plan::libfabric_filters, unsetenv);
    if (!dry_run.job().policy.errors.empty()) {
        unsetenv(settings::ports.name);
    }
    NodeGroup group(control_interfaces());
    std::optional<Report> report;
    try {
        report = group.is_member() ? run_as_member(group, options, slurm, dry_run, capture) : std::nullopt;
    } catch (const Error& error) {
        NodeGroup::abort(error.what());
    }
    group.leave();
    return report;
}

} // namespace moor::doctor
