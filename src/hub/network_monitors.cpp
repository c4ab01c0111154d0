#include "hub/network_monitors.hpp"

namespace moor::hub {

NetworkMonitors::NetworkMonitors(const ProvedNetwork& network, Actions& actions, Instant now)
    : network_(network),
      actions_(actions),
      health_(network.choice.job(), network.link_timeout, actions),
      scheduler_(network, health_, actions, now)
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
        failover_.emplace(network, health_, scheduler_, actions);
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
    if (failover_ && !health_.has_network_failed() && receive_for_failover(node, frame, now)) {
        return;
    }
    switch (frame.kind) {
    case rpc::Kind::endpoints_opened:
    case rpc::Kind::probe_result:
        if (const std::optional<ProbeOutcome> outcome = scheduler_.receive(node, frame, now)) {
            failover_->on_probe_outcome(*outcome, now);
        }
        return scheduler_.advance(now);
    case rpc::Kind::path_suspect: {
        const auto suspect = frame.as<rpc::PathSuspect>();
        return scheduler_.on_essential_path_stuck(path_on_first_rail(suspect), suspect.has_worked, now);
    }
    case rpc::Kind::health_report:
        return health_.on_health_report(node, frame.as<rpc::HealthReport>());
    case rpc::Kind::link_fault:
        return health_.on_link_fault(frame.as<rpc::LinkFault>());
    case rpc::Kind::errors_return:
        return health_.on_errors_return(node);
    default:
        return;
    }
}

bool NetworkMonitors::receive_for_failover(NodeId node, const rpc::Frame& frame, Instant now)
{
    if (frame.kind == rpc::Kind::path_suspect) {
        failover_->on_path_suspect(frame.as<rpc::PathSuspect>(), now);
    } else if (frame.kind == rpc::Kind::rail_error) {
        failover_->on_rail_error(frame.as<rpc::RailError>());
    } else if (frame.kind == rpc::Kind::halt_rails) {
        failover_->on_halted(node, frame.as<rpc::HaltRails>().generation);
    } else if (frame.kind == rpc::Kind::freeze_rails) {
        failover_->freeze_rails();
    } else {
        return false;
    }
    return true;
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

void NetworkMonitors::on_timer(const Timer& timer, Instant now, const IsUnreachable& is_unreachable)
{
    if (timer.kind == Timer::Kind::health_tick) {
        tick(now, is_unreachable);
    } else if (timer.kind == Timer::Kind::link_events) {
        update_outages();
    } else if (timer.kind == Timer::Kind::probe_round) {
        scheduler_.on_timer();
    } else {
        failover_->on_timer(timer);
    }
}

// A job that can fail over leaves a silent path at once. The probe only shows whether that was needed.
void NetworkMonitors::tick(Instant now, const IsUnreachable& is_unreachable)
{
    for (const RailPath& silent : health_.tick(is_unreachable)) {
        if (failover_) {
            scheduler_.probe_redundant_path(silent, now);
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
    scheduler_.cancel_all();
    health_.pause();
    if (failover_) {
        failover_->pause();
    }
}

void NetworkMonitors::resume()
{
    health_.resume();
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
