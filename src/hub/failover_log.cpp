#include "hub/failover_log.hpp"

#include "hub/blame.hpp"
#include "util/strings.hpp"

#include <algorithm>
#include <iterator>

namespace moor::hub {

void FailoverLog::note(const plan::NicPort& port, history::Fault fault, const std::string& cause)
{
    evidence_[port] = {{std::move(fault)}, cause};
}

void FailoverLog::note(const PathFault& fault, const std::string& cause)
{
    evidence_.try_emplace(fault.port, Evidence{blame_paths(choice_, fault), cause});
}

// Evidence also counts if it comes after the move, as when one end of a silent path turns out to be at fault.
void FailoverLog::on_rerouted(const plan::Routing& routing, bool has_moved,
                              const std::set<plan::NicPort>& disabled,
                              const std::vector<plan::NicPort>& remaining)
{
    history::Event event = {history::EventKind::lost_standby, ""};
    std::set<history::Fault> listed; // both ends of a path bring the same evidence
    for (auto& [port, evidence] : std::exchange(evidence_, {})) {
        if (!disabled.contains(port)) {
            continue;
        }
        if (has_moved || std::ranges::binary_search(routing.disabled, port)) {
            event.kind = history::EventKind::changed_rails;
        }
        event.cause = event.cause.empty() ? evidence.cause : event.cause;
        for (history::Fault& fault : evidence.faults) {
            if (listed.insert(fault).second) {
                event.faults.push_back(std::move(fault));
            }
        }
    }
    if (has_moved) {
        set_destination(event, remaining);
    }
    if (!event.cause.empty()) {
        actions_.log(std::move(event));
    }
}

void FailoverLog::on_active_rail_unusable(const ProbeOutcome& outcome, const std::string& cause)
{
    const planner::Candidate& rail = choice_.rail(outcome.rail);
    std::vector<plan::NicPort> unopened;
    for (const auto& [node, detail] : outcome.failed_trials) {
        unopened.push_back({node, outcome.rail, 0});
    }
    actions_.log({history::EventKind::fell_back, cause,
                  unopened.empty() ? blame_probes(choice_, rail, outcome.failed_probes)
                                   : blame_trials(choice_, rail, unopened),
                  choice_.provider(), choice_.network_of(choice_.rail(0)).name});
}

void FailoverLog::on_reconnected(const std::string& cause)
{
    actions_.log({history::EventKind::reconnected, cause});
}

void FailoverLog::on_paths_left(const std::vector<PathFault>& faults, const std::string& cause,
                                const std::vector<plan::NicPort>& now_on)
{
    history::Event event = {history::EventKind::changed_rails, cause};
    for (const PathFault& fault : faults) {
        std::ranges::move(blame_paths(choice_, fault), std::back_inserter(event.faults));
    }
    set_destination(event, now_on);
    actions_.log(std::move(event));
}

void FailoverLog::set_destination(history::Event& event, const std::vector<plan::NicPort>& ports) const
{
    std::vector<std::string> providers;
    std::vector<std::string> interfaces;
    for (const plan::NicPort& port : ports) {
        add_once(providers, choice_.rail(port.rail).provider);
        add_once(interfaces, choice_.interface_at(choice_.rail(port.rail), port.node, port.nic).short_name());
    }
    event.provider = join(providers, "+");
    event.network = join(interfaces, "+");
}

} // namespace moor::hub
