#include "hub/disabled_ports.hpp"

#include "util/strings.hpp"

#include <algorithm>

namespace moor::hub {
namespace {

// A port is held for twice as long with each failure, until it has been in service for an hour.
constexpr int max_hold_doublings = 7;
constexpr Duration failure_count_reset_delay = std::chrono::hours(1);

plan::Path reversed(const plan::Path& path)
{
    return {path.to, path.to_nic, path.from, path.from_nic};
}

} // namespace

DisabledPorts::DisabledPorts(const ProvedNetwork& network, Actions& actions)
    : choice_(network.choice), link_timeout_(network.link_timeout), actions_(actions)
{
}

// Silence towards a port that the job has already left says nothing against the port at this end. And
// if both ends reach other ports, only that path is broken, which its ranks leave by themselves.
bool DisabledPorts::on_outage_began(const diagnose::Outage& outage)
{
    const std::optional<plan::NicPort>& partner = outage.partner;
    const bool is_explained = partner && ports_[*partner].is_announced && !ports_[outage].is_disabled;
    if (!outage.is_certain && (is_explained || outage.reaches_others)) {
        return false;
    }
    ports_[outage].is_faulty = true;
    disable(outage, outage.text, partner);
    return true;
}

bool DisabledPorts::on_outage_ended(const diagnose::Outage& outage)
{
    PortState& state = ports_[outage];
    if (!std::exchange(state.is_faulty, false)) {
        return false;
    }
    state.is_unrepaired = false;
    hold(outage);
    return true;
}

void DisabledPorts::disable(const plan::NicPort& port, std::string cause,
                            std::optional<plan::NicPort> partner)
{
    PortState& state = ports_[port];
    state.is_disabled = true;
    state.is_unrepaired = true;
    state.failures++;
    state.cause = std::move(cause);
    state.partner = partner;
    hold(port);
}

void DisabledPorts::restart_hold_times()
{
    for (const plan::NicPort& port : all()) {
        hold(port);
    }
}

// Restarts a disabled port's hold time, which does not run during an outage.
void DisabledPorts::hold(const plan::NicPort& port)
{
    PortState& state = ports_.at(port);
    state.needs_probe = false;
    if (state.is_faulty) {
        actions_.cancel_timer({Timer::Kind::nic_port, port});
        return;
    }
    const int doublings = std::min(state.failures - 1, max_hold_doublings);
    actions_.start_timer({Timer::Kind::nic_port, port}, link_timeout_ / 4 * (1 << doublings));
}

// The timer measures the hold time of a disabled port, and the time in service of an enabled one.
bool DisabledPorts::on_timer(const plan::NicPort& port)
{
    PortState& state = ports_.at(port);
    if (!state.is_disabled) {
        state.failures = 0;
        return false;
    }
    if (choice_.job().nodes.size() == 1) { // there is no path to probe
        enable(port);
    } else {
        state.needs_probe = true;
    }
    return true;
}

std::vector<ProbeTask> DisabledPorts::take_due_probes()
{
    struct Batch {
        std::vector<plan::Path> paths;
        Retest retest;
    };
    std::map<std::uint8_t, Batch> batches;
    for (auto& [port, state] : ports_) {
        if (!std::exchange(state.needs_probe, false)) {
            continue;
        }
        if (const auto path = path_to_probe(port)) {
            Batch& batch = batches[port.rail];
            batch.paths.insert(batch.paths.end(), {*path, reversed(*path)});
            batch.retest[port] = state.failures;
        } else {
            hold(port);
        }
    }
    std::vector<ProbeTask> tasks;
    for (auto& [rail, batch] : batches) {
        retests_.push_back(std::move(batch.retest));
        tasks.push_back({ProbePurpose::repaired_port, rail, std::move(batch.paths)});
    }
    return tasks;
}

// The path on which the port failed, or else another. A far end that is in service is best, since a bad one
// would keep a healthy port disabled. One with an outage is of no use.
std::optional<plan::Path> DisabledPorts::path_to_probe(const plan::NicPort& port) const
{
    std::vector<plan::NicPort> targets;
    if (const auto& partner = ports_.at(port).partner;
        partner && partner->node != port.node && partner->rail == port.rail) {
        targets.push_back(*partner);
    }
    for (const plan::Path& path : choice_.paths_from(choice_.rail(port.rail), port.node)) {
        if (path.from_nic == port.nic && (port.rail != 0 || !choice_.crosses_subnets(path))) {
            targets.push_back({path.to, port.rail, path.to_nic});
        }
    }
    for (const auto obstacle : {&PortState::is_disabled, &PortState::is_faulty}) {
        for (const plan::NicPort& target : targets) {
            if (!has(target, obstacle) && !has(target, &PortState::is_faulty)) {
                return plan::path_between(port, target);
            }
        }
    }
    return std::nullopt;
}

bool DisabledPorts::on_probe_outcome(const ProbeOutcome& outcome)
{
    Ports failed;
    for (const plan::FailedProbe& probe : outcome.failed_probes) {
        const auto [from, to] = plan::port_pair_of(outcome.rail, probe.path);
        failed.insert({from, to});
    }
    bool has_enabled_any = false;
    for (const auto& [port, earlier_failures] : retests_.front()) {
        PortState& state = ports_.at(port);
        if (state.failures != earlier_failures || !state.is_disabled) {
            continue; // during the round it has failed again, or the job has had to take it back
        }
        const bool has_failed = failed.contains(port) || outcome.failed_trials.contains(port.node);
        state.failures += has_failed ? 1 : 0;
        if (has_failed || !outcome.failed_trials.empty()) {
            hold(port);
        } else {
            enable(port);
            has_enabled_any = true;
        }
    }
    retests_.pop_front();
    return has_enabled_any;
}

void DisabledPorts::enable(const plan::NicPort& port)
{
    PortState& state = ports_.at(port);
    state.is_disabled = false;
    state.is_unrepaired = false;
    state.needs_probe = false;
    actions_.start_timer({Timer::Kind::nic_port, port}, failure_count_reset_delay);
    if (std::exchange(state.is_announced, false)) {
        newly_enabled_.push_back(port);
    }
}

bool DisabledPorts::has(const plan::NicPort& port, bool PortState::*flag) const
{
    const auto found = ports_.find(port);
    return found != ports_.end() && found->second.*flag;
}

DisabledPorts::Ports DisabledPorts::ports_with(bool PortState::*flag) const
{
    Ports ports;
    for (const auto& [port, state] : ports_) {
        if (state.*flag) {
            ports.insert(port);
        }
    }
    return ports;
}

DisabledPorts::NewlyDisabled DisabledPorts::take_newly_disabled()
{
    NewlyDisabled disabled;
    for (auto& [port, state] : ports_) {
        if (!state.is_disabled || std::exchange(state.is_announced, true)) {
            continue;
        }
        const bool is_mirror = state.partner && *state.partner < port && ports_.contains(*state.partner) &&
                               ports_.at(*state.partner).is_disabled &&
                               ports_.at(*state.partner).partner == port;
        if (!is_mirror || disabled.causes.empty()) { // both ends of a silent path have the same cause
            add_once(disabled.causes, state.cause);
        }
        disabled.ports.push_back(port);
    }
    return disabled;
}

} // namespace moor::hub
