#include "doctor/run.hpp"

#include "agent/dry_run.hpp"
#include "agent/nic_assigner.hpp"
#include "diagnose/probe_failure.hpp"
#include "doctor/analysis.hpp"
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

// The launcher's network if it is known, and otherwise all but the one that a job would take.
std::vector<std::string> interfaces_for_talking()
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

// What only the nodes together show, such as an address that two of them have.
void check_together(Report& report, const planner::NetworkChoice& choice)
{
    std::set<std::string> explained;
    for (const Problem& complaint : report.problems) {
        if (complaint.severity == Severity::fault &&
            (complaint.check == "network" || complaint.check == "limits")) {
            explained.insert(complaint.nodes.begin(), complaint.nodes.end());
        }
    }
    Problem complaint = {Severity::fault, "network", {}, {}};
    for (std::size_t node = 0; node < report.nodes.size(); node++) {
        const bool was_tried = !report.trials.empty() && !report.trials[0].nics[node].label.empty();
        if (!was_tried && !explained.contains(report.nodes[node].node)) {
            complaint.nodes.push_back(report.nodes[node].node);
        }
    }
    const std::vector<plan::Finding> obstacles = obstacles_of(choice);
    if (explained.empty() && (choice.current() == nullptr || !obstacles.empty())) {
        complaint.finding =
            choice.current() == nullptr ? plan::Finding{diagnose::failure_message(choice)} : obstacles[0];
        complaint.nodes = complaint.nodes.empty() ? report.names() : complaint.nodes;
    } else if (!complaint.nodes.empty() && !report.trials.empty()) {
        complaint.finding = {fmt::format("the node cannot use {} on {}, as others do",
                                         report.trials[0].provider, report.trials[0].network),
                             "", "mend the other faults, and run doctor again"};
    } else {
        return;
    }
    report.problems.push_back(std::move(complaint));
}

// A launcher's options count where doctor was given none.
void adopt_wishes(plan::PolicySources& sources, std::vector<std::string> plugin_arguments)
{
    const rpc::NetworkOptions wishes = rpc::own_network_options();
    sources.iface = sources.iface ? sources.iface : wishes.iface;
    sources.provider = sources.provider ? sources.provider : wishes.provider;
    if (sources.site.empty()) {
        sources.site = std::move(plugin_arguments);
    }
}

std::vector<std::string> providers_that_failed(const planner::NetworkChoice& rehearsal)
{
    std::vector<std::string> providers;
    for (const plan::RoundResult& round : rehearsal.job().rounds) {
        providers.push_back(round.provider);
    }
    std::erase(providers, rehearsal.provider()); // it failed on another network
    return providers;
}

std::optional<Report> take_part(NodeGroup& party, const Options& orders, const survey::SlurmSetup& slurm,
                                const planner::NetworkChoice& rehearsal)
{
    NodeReport checkup = {party.node_name()};
    check_slurm(checkup, slurm);
    check_node(checkup, rehearsal);
    plan::NodeRecord record = rehearsal.job().nodes[0];
    record.name = checkup.node;
    Report report = {party.gather(checkup)};
    std::vector<plan::NodeRecord> records = party.gather(record);
    const auto unopened = party.gather(providers_that_failed(rehearsal));

    if (!party.leads()) {
        follow_rounds(party, orders, rehearsal.job());
        return std::nullopt;
    }
    report.problems = compare_facts(report.nodes);
    for (const NodeReport& node : report.nodes) {
        report.problems.insert(report.problems.end(), node.problems.begin(), node.problems.end());
    }
    if (party.size() > 1) {
        const planner::NetworkChoice choice({rehearsal.job().policy,
                                             plan::Placement::blocks(std::vector<int>(party.size(), 1)),
                                             std::move(records)});
        lead_rounds(party, orders, rehearsal.job(), choice.job(), unopened, report);
        check_together(report, choice);
    }
    report.problems = merge_problems(std::move(report.problems));
    return report;
}

} // namespace

std::optional<Report> run(Options orders)
{
    const survey::SlurmSetup slurm = survey::read_slurm_setup();
    adopt_wishes(orders.sources, slurm.plugin_arguments);
    const planner::NetworkChoice rehearsal =
        agent::dry_run_choice(orders.sources, "the node"); // so that findings fold

    // What the user has selected is what is examined, and not what the doctors talk over.
    std::ranges::for_each(plan::libfabric_filters, unsetenv);
    if (!rehearsal.job().policy.errors.empty()) {
        unsetenv(settings::ports.name);
    }
    NodeGroup party(interfaces_for_talking());
    std::optional<Report> report;
    try {
        report = party.takes_part() ? take_part(party, orders, slurm, rehearsal) : std::nullopt;
    } catch (const Error& error) {
        NodeGroup::abort(error.what());
    }
    party.leave();
    return report;
}

} // namespace moor::doctor
