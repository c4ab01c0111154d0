#include "hub/failover_log.hpp"

#include "hub/blame.hpp"
#include "util/strings.hpp"

namespace moor::hub {

void FailoverLog::note(const plan::NicPort& port, history::Fault fault, const std::string& cause)
{
    evidence_[port] = {{std::move(fault)}, cause};
}

void FailoverLog::note(std::uint8_t rail, const plan::FailedProbe& probe, const std::string& cause)
{
    evidence_.try_emplace(plan::port_pair_of(rail, probe.path).second,
                          Evidence{suspect_ends(choice_, rail, probe), cause});
}

// The rank that gets an error may well be the healthy peer of a dead port. A peer with several NICs on the
// rail may have used any of them.
void FailoverLog::note(const rpc::RailError& error, const std::string& cause)
{
    Evidence evidence = {{}, cause};
    if (error.peer) {
        const plan::NicPort peer = {choice_.job().placement.location_of(*error.peer).node,
                                    error.nic_port.rail, 0};
        if (choice_.nics(choice_.rail(peer.rail), peer.node).size() == 1) {
            evidence.faults = suspect_ends(choice_, {error.nic_port, peer}, failed_connection);
        }
    }
    evidence_.try_emplace(error.nic_port, std::move(evidence));
}

// Evidence also counts if it comes after the move, as when one end of a silent path turns out to be at fault.
void FailoverLog::on_rerouted(const plan::Routing& routing, bool has_moved,
                              const std::set<plan::NicPort>& disabled,
                              const std::vector<plan::NicPort>& remaining)
{
    history::Event event = {history::EventKind::lost_standby, ""};
    for (auto& [port, evidence] : std::exchange(evidence_, {})) {
        if (!disabled.contains(port)) {
            continue;
        }
        if (has_moved || std::ranges::binary_search(routing.disabled, port)) {
            event.kind = history::EventKind::changed_rails;
        }
        event.cause = event.cause.empty() ? evidence.cause : event.cause;
        event.faults.insert(event.faults.end(), evidence.faults.begin(), evidence.faults.end());
    }
    if (has_moved && !remaining.empty()) {
        std::vector<std::string> providers;
        std::vector<std::string> interfaces;
        for (const plan::NicPort& port : remaining) {
            add_once(providers, choice_.rail(port.rail).provider);
            add_once(interfaces,
                     choice_.interface_at(choice_.rail(port.rail), port.node, port.nic).short_name());
        }
        event.provider = join(providers, "+");
        event.network = join(interfaces, "+");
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

void FailoverLog::on_reconnecting(const std::string& cause)
{
    actions_.log({history::EventKind::reconnected, cause});
}

} // namespace moor::hub
