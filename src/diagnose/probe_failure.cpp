#include "diagnose/probe_failure.hpp"

#include "diagnose/candidate_fault.hpp"
#include "diagnose/no_network.hpp"
#include "diagnose/node_lists.hpp"
#include "planner/score.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::diagnose {
namespace {

constexpr std::size_t max_findings = 8;
constexpr std::size_t max_causes = 3;

std::string ranks_line(const plan::Job& job, const NodeSet& nodes)
{
    constexpr std::size_t max_nodes = 4;
    std::vector<std::string> parts;
    for (const NodeId node : nodes) {
        const std::vector<Rank> ranks = job.placement.ranks_on(node);
        std::string folded = fold_numbers(ranks);
        if (std::ranges::count(folded, ',') > 3) {
            folded = fmt::format("{},{},...,{}", ranks[0], ranks[1], ranks.back());
        }
        parts.push_back(fmt::format("{} on {}", folded, job.nodes[plan::index_of(node)].name));
        if (parts.size() == max_nodes && nodes.size() > max_nodes) {
            parts.emplace_back("and more");
            break;
        }
    }
    return nodes.empty() ? "" : "\n  ranks: " + join(parts, "; ");
}

// The body of a message: a row for each finding, then the causes and the advice.
class FindingList {
public:
    void add(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
             const plan::Finding& finding)
    {
        if (!seen_.insert(finding.seen).second || rows_.size() == max_findings) {
            return;
        }
        rows_.push_back({choice.network_of(candidate).name, candidate.provider, finding.seen});

        // After advice about a better provider, the same advice about a provider of last resort would only
        // distract.
        if (causes_.size() < max_causes &&
            (advice_.empty() || plan::fit_of(candidate.provider, {}) != plan::Fit::last_resort)) {
            add_once(causes_, finding.cause);
            add_once(advice_, finding.advice);
        }
    }

    bool empty() const { return rows_.empty(); }

    std::string text(const std::string& ranks) const
    {
        std::string lines = tabulate(rows_) + ranks;
        for (const std::string& cause : causes_) {
            lines += "\n  likely cause: " + cause;
        }
        for (const std::string& advice : advice_) {
            lines += "\n  try: " + advice;
        }
        return lines;
    }

private:
    std::set<std::string> seen_;
    std::vector<std::vector<std::string>> rows_;
    std::vector<std::string> causes_;
    std::vector<std::string> advice_;
};

// The faults of all candidates that rank above the current one, and the nodes that their probes implicate.
struct Failures {
    FindingList findings;
    NodeSet ends;
    NodeSet suspects;
};

Failures gather_failures(const planner::NetworkChoice& choice)
{
    Failures failures;
    for (const auto& [candidate, finding] : failed_candidates(choice)) {
        failures.findings.add(choice, *candidate, finding);
        if (const planner::NetworkChoice::Outcome& outcome = choice.outcome_of(*candidate); outcome.tried) {
            const std::vector<plan::FailedProbe> probes = failed_probes(choice.job().rounds[*outcome.round]);
            failures.ends.merge(ends_of(probes));
            failures.suspects.merge(suspects_of(choice.job(), probes));
        }
    }
    return failures;
}

std::string list_dead_nics(const planner::NetworkChoice& choice)
{
    std::map<std::string, NodeSet> missing;
    for (const auto& [node, interface] : dead_nics(choice)) {
        missing[interface->label() + " " + planner::describe(interface->state)].insert(node);
    }
    std::string lines;
    for (const auto& [what, nodes] : missing) {
        lines += fmt::format("\n  {} on {}", what, names_in(choice.job(), nodes));
    }
    return lines;
}

std::string who_is_cut_off(const plan::Job& job, const Failures& failures)
{
    if (failures.ends.empty()) {
        return fmt::format("{} cannot open an endpoint", all_names(job));
    }
    if (failures.ends.size() == 2) {
        return fmt::format("{} and {} cannot reach each other", names_in(job, {*failures.ends.begin()}),
                           names_in(job, {*failures.ends.rbegin()}));
    }
    return fmt::format("{} cannot reach {}", names_in(job, failures.suspects),
                       2 * failures.suspects.size() > job.nodes.size() ? "each other" : "the other nodes");
}

std::string describe_fallback(const planner::NetworkChoice& choice)
{
    const Failures failures = gather_failures(choice);
    const std::string chosen =
        fmt::format("{} on {}", choice.provider(), choice.network_of(*choice.current()).name);
    const std::string hints = list_provider_hints(choice.job());
    if (failures.findings.empty()) {
        if (const std::string missing = list_dead_nics(choice); !missing.empty()) {
            return fmt::format("using {} with fewer NICs than it should have{}{}\n"
                               "  try: check their cables and switch ports",
                               chosen, missing, hints);
        }
        return hints.empty()
                   ? ""
                   : fmt::format("using {}, but libfabric may lack a better provider{}", chosen, hints);
    }
    return fmt::format("falling back to {}, because a better network does not work{}{}", chosen,
                       failures.findings.text(ranks_line(choice.job(), failures.suspects)), hints);
}

} // namespace

std::vector<FailedCandidate> failed_candidates(const planner::NetworkChoice& choice)
{
    std::vector<FailedCandidate> failed;
    for (const planner::Candidate& candidate : choice.ranking().candidates) {
        const planner::NetworkChoice::Outcome& outcome = choice.outcome_of(candidate);
        if (&candidate == choice.current()) {
            break;
        }
        const auto finding = diagnose_candidate(choice, candidate);
        if (!finding ||
            (outcome.only_cross_subnet_failed && choice.state() != planner::NetworkChoice::State::failed)) {
            continue;
        }
        failed.push_back({&candidate, *finding});
        const bool went_on = outcome.only_cross_subnet_failed ||
                             (outcome.tried && *outcome.round + 1 < choice.job().rounds.size());
        if (!choice.job().policy.fallback && !went_on) {
            break;
        }
    }
    return failed;
}

// A network consists only of NICs that work, so one dead NIC among several is not a fault of any candidate. A
// dead NIC was meant to be part of the chosen network if a member has the same name, or if it is in the
// subnet of its own node's first member.
std::vector<DeadNic> dead_nics(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const planner::Network& network = choice.network_of(*choice.current());
    std::set<std::string> names;
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        for (const planner::NetworkMember& member : network.members_on(node)) {
            names.insert(member.interface_in(job.nodes[node]).short_name());
        }
    }
    std::vector<DeadNic> dead;
    for (std::uint32_t node = 0; node < job.nodes.size(); ++node) {
        const IpAddress first_address = network.members_on(node)[0].address_in(job.nodes[node]);
        const auto in_same_subnet = [&](const IpAddress& other) {
            return !other.is_link_local() && first_address.contains(other);
        };
        for (const plan::Interface& interface : job.nodes[node].interfaces) {
            if (interface.state != plan::LinkState::up &&
                planner::is_eligible(interface, job.spans_nodes()) &&
                (interface.device || planner::is_configured(interface)) &&
                (names.contains(interface.short_name()) ||
                 std::ranges::any_of(interface.addresses, in_same_subnet))) {
                dead.push_back({NodeId{node}, &interface});
            }
        }
    }
    return dead;
}

std::string fallback_warning(const planner::NetworkChoice& choice)
{
    if (choice.current() == nullptr) {
        return "";
    }
    std::vector<std::string> warnings;
    add_once(warnings, describe_fallback(choice));
    if (const std::optional<plan::Finding>& limit = choice.current()->exceeded_limit) {
        warnings.push_back(
            fmt::format("with {}, this job will fail if too many of its ranks talk to each other\n  {}",
                        choice.provider(), limit->text()));
    }
    return join(warnings, "\n  ");
}

std::string failure_message(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const Failures failures = gather_failures(choice);
    if (failures.findings.empty()) {
        return no_network_message(job, choice.ranking());
    }

    std::vector<std::string> limits;
    for (const plan::Selector* selector : {&job.policy.interfaces, &job.policy.providers}) {
        if (!selector->empty() && !selector->preference_only) {
            limits.push_back(selector->origin);
        }
    }
    const std::string scope = !job.policy.fallback ? "on the best network, and fallback=no allows no other"
                              : limits.empty()     ? "on any network"
                                                   : "on any network allowed by " + join(limits, " and ");
    const NodeSet& involved = failures.ends.size() == 2 ? failures.ends : failures.suspects;
    return fmt::format("{} {}{}{}", who_is_cut_off(job, failures), scope,
                       failures.findings.text(ranks_line(job, involved)),
                       list_provider_hints(job) + (job.rounds.empty() ? list_interfaces(job) : ""));
}

std::string dead_path_message(const planner::NetworkChoice& choice, const plan::FailedProbe& probe,
                              std::size_t rail)
{
    choice.check(probe.path);
    const plan::Job& job = choice.job();
    const planner::Candidate& candidate = choice.rail(rail);
    FindingList findings;
    findings.add(choice, candidate, diagnose_probes(choice, candidate, {&probe, 1}, {probe.path.to}));
    return fmt::format("{} cannot reach {} on {}{}", names_in(job, {probe.path.from}),
                       names_in(job, {probe.path.to}), choice.network_of(candidate).name,
                       findings.text(ranks_line(job, {probe.path.from, probe.path.to})));
}

} // namespace moor::diagnose
