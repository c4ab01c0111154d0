#include "hub/network_monitors.hpp"

namespace moor::hub {

NetworkMonitors::NetworkMonitors(const ProvedNetwork& network, Actions& actions, Instant now)
    : network_(network),
      actions_(actions),
      health_(network.choice.job(), network.link_timeout, actions),
      scheduler_(network, health_, actions, now),
      reporter_(network, health_, actions)
{
    std::vector<plan::NodePlan> nodes;
    for (const NodeId node : network.layout.nodes()) {
        nodes.push_back(network.choice.node_plan(node));
    }

    // A path that crosses subnets needs two NICs at each end, so its silence would blame a healthy one too.
    std::vector<plan::Path> paths = network.paths;
    std::erase_if(paths, [&](const plan::Path& path) { return network.choice.crosses_subnets(path); });
    health_.monitor_rail(0, std::move(nodes), paths);

    if (network.choice.rails().can_fail_over) {
        failover_.emplace(network, health_, scheduler_, reporter_, actions);
    }
}

void NetworkMonitors::release_ranks(const rpc::Packet& address_table)
{
    if (failover_) {
        failover_->start(address_table);
    } else {
        actions_.broadcast(address_table);
    }
}

void NetworkMonitors::receive(NodeId node, const rpc::Frame& frame, Instant now)
{
    switch (frame.kind) {
    case rpc::Kind::endpoints_opened:
    case rpc::Kind::probe_result:
        if (const std::optional<ProbeOutcome> outcome = scheduler_.receive(node, frame, now)) {
            failover_->on_probe_outcome(*outcome);
        }
        return scheduler_.advance();
    case rpc::Kind::path_suspect:
        return on_path_suspect(frame.as<rpc::PathSuspect>(), now);
    case rpc::Kind::path_event:
        return reporter_.on_event(frame.as<rpc::PathEvent>());
    case rpc::Kind::health_report:
        return on_health_report(node, frame.as<rpc::HealthReport>());
    case rpc::Kind::link_fault:
        return health_.on_link_fault(frame.as<rpc::LinkFault>());
    case rpc::Kind::errors_return:
        return health_.on_errors_return(node);
    default:
        return;
    }
}

void NetworkMonitors::on_path_suspect(const rpc::PathSuspect& suspect, Instant now)
{
    if (failover_ && !health_.has_network_failed()) {
        failover_->on_path_suspect(suspect, now);
    } else {
        scheduler_.on_essential_path_stuck(path_on_first_rail(suspect), suspect.has_worked, now);
    }
}

void NetworkMonitors::on_health_report(NodeId node, rpc::HealthReport report)
{
    if (failover_) {
        failover_->take_faults_of_unproved_rails(node, report);
    }
    health_.on_health_report(node, std::move(report));
}

// A link event that is still being gathered may explain the paths.
void NetworkMonitors::report_paths()
{
    update_outages();
    if (failover_ && !health_.has_network_failed()) {
        failover_->locate_path_faults();
    }
    reporter_.report();
}

RailPath NetworkMonitors::path_on_first_rail(const rpc::PathSuspect& suspect) const
{
    const auto port_of = [this](Rank rank) {
        const plan::Location location = network_.layout.placement.location_of(rank);
        const std::size_t nic = network_.choice.node_plan(location.node).nic_of(location.local_rank);
        return plan::NicPort{location.node, 0, static_cast<std::uint8_t>(nic)};
    };
    return {0, plan::path_between(port_of(suspect.from), port_of(suspect.to))};
}

void NetworkMonitors::on_timer(const Timer& timer, const IsUnreachable& is_unreachable)
{
    if (timer.kind == Timer::Kind::health_tick) {
        tick(is_unreachable);
    } else if (timer.kind == Timer::Kind::link_events) {
        update_outages();
    } else if (timer.kind == Timer::Kind::path_events) {
        report_paths();
    } else if (timer.kind == Timer::Kind::probe_round) {
        scheduler_.on_timer();
    } else {
        failover_->on_timer(timer);
    }
}

// A job that can fail over leaves a silent port at once. The probe only shows whether that was needed.
void NetworkMonitors::tick(const IsUnreachable& is_unreachable)
{
    for (const RailPath& silent : health_.tick(is_unreachable)) {
        if (failover_) {
            scheduler_.probe_silent_path(silent);
        } else {
            scheduler_.probe_essential_path(silent);
        }
    }
    update_outages();
    health_.enforce_timeouts([this](const diagnose::Outage& outage) {
        return failover_ ? failover_->is_survivable(outage) : health_.affects_no_rank(outage);
    });
}

void NetworkMonitors::update_outages()
{
    const HealthMonitor::Changes changes = health_.update_outages();
    if (!failover_) {
        return;
    }
    for (const diagnose::Outage& outage : changes.began) {
        failover_->on_outage_began(outage);
    }
    for (const diagnose::Outage& outage : changes.ended) {
        failover_->on_outage_ended(outage);
    }
}

void NetworkMonitors::pause()
{
    if (reporter_.is_gathering()) {
        report_paths();
    }
    reporter_.pause();
    if (failover_) {
        failover_->pause();
    }
    scheduler_.cancel_all();
    health_.pause();
}

void NetworkMonitors::resume()
{
    health_.resume();
    reporter_.resume();
    if (failover_) {
        failover_->resume();
    }
}

rpc::JobStatus NetworkMonitors::status() const
{
    const planner::NetworkChoice& choice = network_.choice;
    return {.provider = choice.provider(),
            .network = choice.network_of(choice.rail(0)).name,
            .health_events = health_.events()};
}

} // namespace moor::hub
