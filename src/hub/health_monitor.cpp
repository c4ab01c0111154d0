#include "hub/health_monitor.hpp"

#include "hub/blame.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::hub {

using diagnose::Outage;

namespace {

// A node that has vanished is named after this long, though it still has time to come back.
constexpr auto vanished_node_warning_delay = std::chrono::seconds(5);

// However short MOOR_LINK_TIMEOUT is, a probe gets two seconds to show that only the heartbeats are lost.
constexpr Duration min_silence_timeout =
    (rpc::missed_heartbeat_limit + FaultLocator::ticks_to_confirm + 4) * rpc::heartbeat_interval;

// A broken connection usually means that the peer has died. Its agent gets this long to report that.
constexpr int link_fault_delay_ticks = 4;

// When a switch fails, all its nodes report at once.
constexpr auto link_event_gather_time = std::chrono::milliseconds(10);

constexpr int ticks_per_keepalive = 4;
constexpr std::size_t max_events = 20;

} // namespace

HealthMonitor::HealthMonitor(const plan::Job& job, Duration link_timeout, Actions& actions)
    : job_(job),
      link_timeout_(link_timeout),
      actions_(actions),
      agents_(job.nodes.size()),
      locator_(job.nodes.size())
{
    actions_.start_timer({Timer::Kind::health_tick}, rpc::heartbeat_interval);
}

void HealthMonitor::monitor_rail(std::uint8_t rail, std::vector<plan::NodePlan> nodes,
                                 const std::vector<plan::Path>& paths)
{
    std::vector<rpc::MonitorRail> messages(nodes.size(), {rail, {}, {}});
    for (std::size_t index = 0; index < nodes.size(); index++) {
        // The plan has no IP address for a provider with opaque addresses, but heartbeats need the netdev's.
        for (plan::Nic& nic : nodes[index].nics) {
            const plan::Interface& interface = diagnose::interface_of(job_.nodes[index], nic);
            if (!nic.address && !interface.addresses.empty()) {
                nic.address = interface.addresses.front();
            }
        }
        messages[index].nics = nodes[index].nics;
    }
    for (const plan::Path& path : paths) {
        const plan::NodePlan& target = nodes.at(plan::index_of(path.to));
        messages.at(plan::index_of(path.from))
            .peers.push_back({path, target.nics.at(path.to_nic).address, target.probe_port});
    }
    locator_.set_paths(rail, paths);
    for (std::uint32_t index = 0; index < messages.size(); index++) {
        actions_.send(NodeId{index}, messages[index]);
    }
    rails_.resize(std::max<std::size_t>(rails_.size(), rail + 1));
    rails_[rail] = std::move(nodes);
}

void HealthMonitor::on_health_report(NodeId node, rpc::HealthReport report)
{
    Agent& agent = agents_.at(plan::index_of(node));
    locator_.on_report(node, report);
    if (report.is_reply) {
        agent.is_queried = false;
        agent.has_replied = true;
        agent.nic_reports = std::move(report.nic_reports);
    } else if (!report.faults.empty()) {
        for (const rpc::NicFault& fault : report.faults) {
            agent.last_fault_at[fault.rail] = elapsed();
        }
        if (!std::exchange(is_gathering_link_events_, true)) {
            actions_.start_timer({Timer::Kind::link_events}, link_event_gather_time);
        }
    }
}

void HealthMonitor::on_link_fault(rpc::LinkFault fault)
{
    if (!link_fault_) {
        link_fault_ = std::move(fault);
        link_fault_tick_ = ticks_;
    }
}

// The probe has retried for the whole link timeout. A few ticks are left for the agents to report their NICs.
void HealthMonitor::on_probe_failed(std::uint8_t rail, const plan::Path& path, std::string diagnosis)
{
    const Duration age = link_timeout_ - FaultLocator::ticks_to_confirm * rpc::heartbeat_interval;
    locator_.on_probe_failed(rail, path, age);
    const auto [from, to] = plan::port_pair_of(rail, path);
    diagnoses_[from] = diagnosis;
    diagnoses_[to] = std::move(diagnosis);
}

bool HealthMonitor::had_fault_within(NodeId node, std::uint8_t rail, Duration span) const
{
    const std::map<std::uint8_t, Duration>& times = agents_[plan::index_of(node)].last_fault_at;
    const auto last = times.find(rail);
    return last != times.end() && elapsed() - last->second <= span;
}

void HealthMonitor::log_event(std::string line)
{
    std::erase(event_log_, line);
    event_log_.push_back(std::move(line));
    if (event_log_.size() > max_events) {
        event_log_.pop_front();
    }
}

// An uncertain outage is recorded at both ends of its path, and is listed once.
std::vector<std::string> HealthMonitor::events() const
{
    std::vector<std::string> lines;
    for (const auto& [port, outage] : outages_) {
        if (lines.size() < max_events && (outage.is_certain || port < outage.partner.value_or(port))) {
            lines.push_back(fmt::format("{} ({:.0f} s so far)", outage.text, seconds(outage.age)));
        }
    }
    lines.insert(lines.end(), event_log_.begin(), event_log_.end());
    return lines;
}

std::vector<RailPath> HealthMonitor::tick(const IsUnreachable& is_unreachable)
{
    actions_.start_timer({Timer::Kind::health_tick}, rpc::heartbeat_interval);
    ticks_++;
    if (!is_active()) {
        return {};
    }
    std::set<NodeId> involved;
    for (const plan::NicPort& port : locator_.involved()) {
        involved.insert(port.node);
        agents_[plan::index_of(port.node)].last_fault_at[port.rail] = elapsed();
    }
    if (link_fault_) {
        involved.insert(port_of(link_fault_->rank).node);
        involved.insert(port_of(link_fault_->peer.value_or(link_fault_->rank)).node);
    }
    poll_agents(involved, is_unreachable);

    // A probe needs the agents at both ends.
    std::vector<RailPath> silent;
    for (const rpc::PathStatus& status : locator_.tick(agent_states())) {
        if (agents_[plan::index_of(status.path.to)].state == AgentState::responsive) {
            silent.push_back({status.rail, status.path});
        }
    }
    return silent;
}

// Queries the agents that are involved in a fault. A node that no heartbeat reaches gets a keepalive, which
// needs no reply: it only gives that node's kernel something to acknowledge.
void HealthMonitor::poll_agents(const std::set<NodeId>& involved, const IsUnreachable& is_unreachable)
{
    for (std::uint32_t index = 0; index < agents_.size(); index++) {
        const NodeId node{index};
        Agent& agent = agents_[index];
        const bool is_involved = involved.contains(node);
        const bool matters = is_involved || (agents_.size() > 1 && !locator_.is_covered(node));
        agent.state = std::exchange(agent.has_replied, false) ? AgentState::responsive
                      : matters && is_unreachable(node)       ? AgentState::unreachable
                                                              : AgentState::unresponsive;
        if (is_involved && !std::exchange(agent.is_queried, true)) {
            actions_.send(node, rpc::Kind::query_health);
        } else if (matters && ticks_ % ticks_per_keepalive == 0) {
            actions_.send(node, rpc::Kind::keepalive);
        }
    }
}

FaultLocator::StateOf HealthMonitor::agent_states() const
{
    return [this](NodeId node) { return agents_[plan::index_of(node)].state; };
}

HealthMonitor::Changes HealthMonitor::update_outages()
{
    if (std::exchange(is_gathering_link_events_, false)) {
        actions_.cancel_timer({Timer::Kind::link_events});
    }
    if (!is_active() || !job_.spans_nodes()) {
        return {};
    }
    Changes changes;
    std::map<plan::NicPort, Outage> earlier = std::exchange(outages_, {});
    for (Outage& outage : locator_.outages(agent_states())) {
        outage.text = diagnose::summarize(outage, view_of(outage), view_of(outage.partner.value_or(outage)));
        outages_[outage] = outage;
        const auto before = earlier.extract(outage);
        if (!before || (outage.is_certain && !before.mapped().is_certain) ||
            (!outage.reaches_others && before.mapped().reaches_others) ||
            (outage.cause == Outage::Cause::link_down && before.mapped().cause != outage.cause)) {
            changes.began.push_back(std::move(outage));
        }
    }
    for (auto& [port, outage] : earlier) {
        changes.ended.push_back(std::move(outage));
    }
    has_warned_ = has_warned_ && !outages_.empty();
    return changes;
}

void HealthMonitor::enforce_timeouts(const std::function<bool(const Outage&)>& is_survivable)
{
    if (!is_active()) {
        return;
    }
    if (link_fault_ && ticks_ - link_fault_tick_ >= link_fault_delay_ticks) {
        const diagnose::Incident incident = describe(*link_fault_);
        fail_network(incident, blame_link_fault(incident));
        return;
    }
    if (agents_.size() == 1) { // only its ranks know whether they still need their peers in other jobs
        return;
    }
    const Outage* worst = nullptr;
    for (const auto& [port, outage] : outages_) {
        const bool is_unprobed = outage.cause == Outage::Cause::silent && !diagnoses_.contains(port);
        const Duration limit = is_unprobed ? std::max(link_timeout_, min_silence_timeout) : link_timeout_;
        if (outage.age >= limit && !is_survivable(outage)) {
            worst = worst == nullptr || (outage.is_certain && !worst->is_certain) ? &outage : worst;
        } else if (outage.age >= vanished_node_warning_delay && limit > 2 * vanished_node_warning_delay &&
                   view_of(port).has_vanished && !std::exchange(has_warned_, true)) {
            actions_.report(fmt::format("{}; the job will be ended unless it is back within {:.0f} s",
                                        outage.text, seconds(limit - outage.age)));
        }
    }
    if (worst != nullptr) {
        std::vector<history::Fault> faults;
        for (const auto& [port, outage] : outages_) {
            if (outage.is_certain == worst->is_certain && !is_survivable(outage)) {
                faults.push_back(blame(outage));
            }
        }
        fail_network(describe(*worst), std::move(faults));
    }
}

history::Fault HealthMonitor::blame(const Outage& outage) const
{
    return blame_outage(outage, view_of(outage));
}

// The rank that reports an error is often the healthy peer. So only an outage at one end places the fault.
std::vector<history::Fault> HealthMonitor::blame_link_fault(const diagnose::Incident& incident) const
{
    std::vector<history::Fault> faults;
    for (const Outage& outage : locator_.outages(agent_states())) {
        const diagnose::PortView view = view_of(outage);
        if (outage.is_certain &&
            std::ranges::count(incident.ends, view.node, &diagnose::PortView::node) > 0) {
            faults.push_back(blame_outage(outage, view));
        }
    }
    if (faults.empty() && incident.ends.size() == 2) {
        for (const diagnose::PortView& end : incident.ends) {
            faults.push_back(
                {history::Part::port, end.node, end.interface.short_name(), failed_connection, false});
        }
    }
    return faults;
}

bool HealthMonitor::affects_no_rank(const Outage& outage) const
{
    return view_of(outage).ranks.empty() ||
           (!outage.is_certain && view_of(outage.partner.value_or(outage)).ranks.empty());
}

plan::NicPort HealthMonitor::port_of(Rank rank, std::uint8_t rail) const
{
    const plan::Location location = job_.placement.location_of(rank);
    const std::size_t nic = rails_.at(rail).at(plan::index_of(location.node)).nic_of(location.local_rank);
    return {location.node, rail, static_cast<std::uint8_t>(nic)};
}

diagnose::PortView HealthMonitor::view_of(const plan::NicPort& port) const
{
    const std::size_t index = plan::index_of(port.node);
    const plan::NodePlan& node = rails_.at(port.rail).at(index);
    const plan::Nic& nic = node.nics.at(port.nic);
    const Agent& agent = agents_[index];
    diagnose::PortView view = {node.name, diagnose::interface_of(job_.nodes[index], nic), nic.address};

    const std::vector<Rank> ranks = job_.placement.ranks_on(port.node);
    for (int local_rank = 0; local_rank < std::ssize(ranks); local_rank++) {
        if (node.nic_of(local_rank) == port.nic) {
            view.ranks.push_back(ranks[local_rank]);
        }
    }
    const auto report = std::ranges::find(agent.nic_reports, nic.interface, &rpc::NicReport::interface);
    if (report != agent.nic_reports.end() && agent.state != AgentState::unreachable) {
        view.report = *report;
    }
    view.has_vanished = agent.state == AgentState::unreachable && !locator_.is_covered(port.node);
    return view;
}

diagnose::Incident HealthMonitor::describe(const Outage& outage) const
{
    std::vector<diagnose::PortView> suspects = {view_of(outage)};
    for (const auto& [port, other] : outages_) {
        if (port != outage && port.rail == outage.rail && other.is_certain == outage.is_certain) {
            suspects.push_back(view_of(port));
        }
    }
    std::optional<diagnose::PortView> healthy_peer;
    if (outage.partner && !outages_.contains(*outage.partner)) {
        healthy_peer = view_of(*outage.partner);
    }
    const auto diagnosis = diagnoses_.find(outage);
    return diagnose::incident_of(outage, std::move(suspects), healthy_peer,
                                 diagnosis != diagnoses_.end() ? diagnosis->second : "");
}

diagnose::Incident HealthMonitor::describe(const rpc::LinkFault& fault) const
{
    const std::uint8_t rail = fault.rail < rails_.size() && !rails_[fault.rail].empty() ? fault.rail : 0;
    const plan::NicPort own = port_of(fault.rank, rail);
    std::vector<diagnose::PortView> ends = {view_of(own)};
    if (const plan::NicPort other = port_of(fault.peer.value_or(fault.rank), rail); other != own) {
        ends.push_back(view_of(other));
    }
    return diagnose::incident_of(fault.text, std::move(ends));
}

// The job goes on only if all its ranks have asked for errors to be returned, and no node is lost.
void HealthMonitor::fail_network(const diagnose::Incident& incident, std::vector<history::Fault> faults)
{
    has_network_failed_ = true;
    bool errors_return = true;
    for (std::uint32_t index = 0; index < agents_.size(); index++) {
        const bool is_lost = agents_[index].state == AgentState::unreachable;
        errors_return = errors_return && agents_[index].errors_return && !is_lost;
        if (is_lost) {
            actions_.add(action::Disconnect{NodeId{index}});
        }
    }
    const std::string text =
        incident.text(errors_return ? "MPI calls now return errors" : "the job has been ended");
    if (job_.spans_nodes()) {
        actions_.log({errors_return ? history::EventKind::returned_errors : history::EventKind::ended,
                      incident.headline, std::move(faults)});
    }
    if (!errors_return) {
        actions_.end_job(text);
        return;
    }
    actions_.report(text);
    log_event(incident.headline);
    actions_.broadcast(rpc::NetworkFailed{incident.headline});
}

} // namespace moor::hub
