#include "hub/health_monitor.hpp"

#include "os/system_log.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

namespace moor::hub {
namespace {

// A node that has vanished is named after this long, though it still has time to come back.
constexpr auto time_to_miss_a_node = std::chrono::seconds(5);

// However short MOOR_LINK_TIMEOUT is, a probe gets two seconds to show that only the heartbeats are lost.
constexpr Duration shortest_silence =
    (rpc::missed_heartbeat_limit + FaultLocator::ticks_to_confirm + 4) * rpc::heartbeat_interval;

// A broken connection usually means that the peer died, and then its agent has the better story.
constexpr int ticks_for_accusation = 4;

constexpr auto time_to_gather_events = std::chrono::milliseconds(10);
constexpr int ticks_per_nudge = 4;
constexpr std::size_t most_notes = 20;

} // namespace

HealthMonitor::HealthMonitor(os::EventLoop& loop, AgentTable& roster, const plan::Job& job,
                             Duration link_timeout, std::function<void(const rpc::PathStatus&)> suspect)
    : loop_(loop),
      roster_(roster),
      job_(job),
      link_timeout_(link_timeout),
      suspect_(std::move(suspect)),
      attendees_(roster.size()),
      casebook_(roster.size()),
      timer_(loop.after(rpc::heartbeat_interval, [this] { tick(); }))
{
    handlers_.is_survivable = [this](const diagnose::Outage& outage) {
        return !is_in_use(outage) || (!outage.is_certain && !is_in_use(outage.partner.value_or(outage)));
    };
}

void HealthMonitor::watch(std::uint8_t rail, std::vector<plan::NodePlan> nodes,
                          const std::vector<plan::Path>& paths)
{
    std::vector<rpc::MonitorRail> orders(nodes.size(), {rail, {}, {}});
    for (std::size_t index = 0; index < nodes.size(); index++) {
        for (plan::Nic& lane : nodes[index].nics) { // the provider may have no use for its netdev's address
            const plan::Interface& interface = diagnose::interface_of(job_.nodes[index], lane);
            if (!lane.address && !interface.addresses.empty()) {
                lane.address = interface.addresses.front();
            }
        }
        orders[index].nics = nodes[index].nics;
    }
    for (const plan::Path& path : paths) {
        const plan::NodePlan& target = nodes.at(plan::index_of(path.to));
        orders.at(plan::index_of(path.from))
            .peers.push_back({path, target.nics.at(path.to_nic).address, target.probe_port});
    }
    casebook_.set_paths(rail, paths);
    for (std::uint32_t index = 0; index < orders.size(); index++) {
        roster_.send(NodeId{index}, orders[index]);
    }
    rails_.resize(std::max<std::size_t>(rails_.size(), rail + 1));
    rails_[rail] = std::move(nodes);
}

void HealthMonitor::receive(NodeId node, const rpc::Frame& frame)
{
    Attendee& attendee = attendees_.at(plan::index_of(node));
    if (frame.kind == rpc::Kind::errors_return) {
        attendee.is_lenient = true;
    } else if (frame.kind == rpc::Kind::link_fault) {
        accuse(frame.as<rpc::LinkFault>());
    } else if (frame.kind == rpc::Kind::health_report) {
        auto pulse = frame.as<rpc::HealthReport>();
        casebook_.on_report(node, pulse);
        if (pulse.is_reply) {
            attendee.is_called = false;
            attendee.has_answered = true;
            attendee.ports = std::move(pulse.nic_reports);
        } else if (!pulse.faults.empty()) {
            attendee.troubled_at = now();
            if (!review_soon_) { // a switch that fails has every node speak at once
                review_soon_ = loop_.after(time_to_gather_events, [this] { review(); });
            }
        }
    }
}

void HealthMonitor::condemn(std::uint8_t rail, const plan::Path& path, std::string diagnosis)
{
    casebook_.on_probe_failed(rail, path,
                              link_timeout_ - FaultLocator::ticks_to_confirm * rpc::heartbeat_interval);
    const auto [from, to] = plan::port_pair_of(rail, path);
    diagnoses_[from] = diagnosis;
    diagnoses_[to] = std::move(diagnosis);
}

void HealthMonitor::accuse(rpc::LinkFault fault)
{
    if (!accusation_) {
        accusation_ = std::move(fault);
        accused_at_ = ticks_;
    }
}

bool HealthMonitor::was_troubled(NodeId node, Duration span) const
{
    const std::optional<Duration>& last = attendees_[plan::index_of(node)].troubled_at;
    return last && now() - *last <= span;
}

void HealthMonitor::note(std::string line)
{
    notes_.push_back(std::move(line));
    if (notes_.size() > most_notes) {
        notes_.pop_front();
    }
}

std::vector<std::string> HealthMonitor::news() const
{
    std::vector<std::string> lines;
    for (const auto& [port, outage] : outages_) {
        if (lines.size() < most_notes && (outage.is_certain || port < outage.partner.value_or(port))) {
            lines.push_back(fmt::format("{} ({:.0f} s so far)", outage.text, seconds(outage.age)));
        }
    }
    lines.insert(lines.end(), notes_.begin(), notes_.end());
    return lines;
}

void HealthMonitor::tick()
{
    timer_ = loop_.after(rpc::heartbeat_interval, [this] { tick(); });
    ticks_++;
    if (is_adjourned_ || has_concluded_) {
        return;
    }
    std::set<NodeId> involved = casebook_.involved();
    for (const NodeId node : involved) {
        attendees_[plan::index_of(node)].troubled_at = now();
    }
    if (accusation_) {
        involved.insert(
            {port_of(accusation_->rank).node, port_of(accusation_->peer.value_or(accusation_->rank)).node});
    }
    take_attendance(involved);
    for (const rpc::PathStatus& beat : casebook_.tick(attendance())) {
        if (attendance()(beat.path.to) == AgentState::responsive) {
            suspect_(beat);
        }
    }
    review();
    judge();
}

// A nudge needs no answer: it only gives the other node's kernel something to acknowledge.
void HealthMonitor::take_attendance(const std::set<NodeId>& involved)
{
    for (std::uint32_t index = 0; index < attendees_.size(); index++) {
        const NodeId node{index};
        Attendee& attendee = attendees_[index];
        const bool is_involved = involved.contains(node);
        const bool matters = is_involved || (attendees_.size() > 1 && !casebook_.is_covered(node));
        attendee.presence = std::exchange(attendee.has_answered, false) ? AgentState::responsive
                            : matters && roster_.is_unreachable(node)   ? AgentState::unreachable
                                                                        : AgentState::unresponsive;
        if (is_involved && !std::exchange(attendee.is_called, true)) {
            roster_.send(node, rpc::Kind::query_health);
        } else if (matters && ticks_ % ticks_per_nudge == 0) {
            roster_.send(node, rpc::Kind::keepalive);
        }
    }
}

FaultLocator::StateOf HealthMonitor::attendance() const
{
    return [this](NodeId node) { return attendees_[plan::index_of(node)].presence; };
}

void HealthMonitor::review()
{
    review_soon_.reset();
    if (is_adjourned_ || has_concluded_ || attendees_.size() == 1) {
        return;
    }
    std::map<plan::NicPort, diagnose::Outage> earlier = std::exchange(outages_, {});
    std::vector<diagnose::Outage> present = casebook_.outages(attendance());
    for (diagnose::Outage& outage : present) {
        outage.text = diagnose::summarize(outage, end_at(outage), end_at(outage.partner.value_or(outage)));
        outages_[outage] = outage;
    }
    for (const diagnose::Outage& outage : present) {
        const auto before = earlier.extract(outage);
        if (!before || (outage.is_certain && !before.mapped().is_certain) ||
            (outage.cause == diagnose::Outage::Cause::link_down && before.mapped().cause != outage.cause)) {
            handlers_.began(outage);
        }
    }
    for (const auto& [port, outage] : earlier) {
        handlers_.ended(outage);
    }
    has_warned_ = has_warned_ && !outages_.empty();
}

void HealthMonitor::judge()
{
    if (accusation_ && ticks_ - accused_at_ >= ticks_for_accusation) {
        conclude(*accusation_);
        return;
    }
    const diagnose::Outage* worst = nullptr;
    for (const auto& [port, outage] : outages_) {
        const bool is_inferred =
            outage.cause == diagnose::Outage::Cause::silent && !diagnoses_.contains(port);
        const Duration limit = is_inferred ? std::max(link_timeout_, shortest_silence) : link_timeout_;
        if (outage.age >= limit && !handlers_.is_survivable(outage)) {
            worst = worst == nullptr || (outage.is_certain && !worst->is_certain) ? &outage : worst;
        } else if (outage.age >= time_to_miss_a_node && limit > 2 * time_to_miss_a_node &&
                   end_at(port).has_vanished && !std::exchange(has_warned_, true)) {
            report(fmt::format("{}; the job will be ended unless it is back within {:.0f} s", outage.text,
                               seconds(limit - outage.age)));
        }
    }
    if (worst != nullptr) {
        conclude(*worst);
    }
}

// A node may have more NICs than ranks.
bool HealthMonitor::is_in_use(const plan::NicPort& port) const
{
    return !end_at(port).ranks.empty();
}

plan::NicPort HealthMonitor::port_of(Rank rank, std::uint8_t rail) const
{
    const plan::Location place = job_.placement.location_of(rank);
    const std::size_t lane = rails_.at(rail).at(plan::index_of(place.node)).nic_of(place.local_rank);
    return {place.node, rail, static_cast<std::uint8_t>(lane)};
}

diagnose::PortView HealthMonitor::end_at(const plan::NicPort& port) const
{
    const std::size_t index = plan::index_of(port.node);
    const plan::NodePlan& node = rails_.at(port.rail).at(index);
    const plan::Nic& lane = node.nics.at(port.nic);
    const Attendee& attendee = attendees_[index];
    diagnose::PortView end = {node.name, diagnose::interface_of(job_.nodes[index], lane), lane.address};

    const std::vector<Rank> ranks = job_.placement.ranks_on(port.node);
    for (int local = 0; local < std::ssize(ranks); local++) {
        if (node.nic_of(local) == port.nic) {
            end.ranks.push_back(ranks[local]);
        }
    }
    const auto report = std::ranges::find(attendee.ports, lane.interface, &rpc::NicReport::interface);
    if (report != attendee.ports.end() && attendee.presence != AgentState::unreachable) {
        end.report = *report;
    }
    end.has_vanished = attendee.presence == AgentState::unreachable && !casebook_.is_covered(port.node);
    return end;
}

void HealthMonitor::conclude(const diagnose::Outage& outage)
{
    std::vector<diagnose::PortView> suspects = {end_at(outage)};
    for (const auto& [port, other] : outages_) {
        if (port != outage && port.rail == outage.rail && other.is_certain == outage.is_certain) {
            suspects.push_back(end_at(port));
        }
    }
    std::optional<diagnose::PortView> witness;
    if (outage.partner && !outages_.contains(*outage.partner)) {
        witness = end_at(*outage.partner);
    }
    const auto diagnosis = diagnoses_.find(outage);
    conclude(diagnose::incident_of(outage, std::move(suspects), witness,
                                   diagnosis != diagnoses_.end() ? diagnosis->second : ""));
}

void HealthMonitor::conclude(const rpc::LinkFault& fault)
{
    const std::uint8_t rail = fault.rail < rails_.size() && !rails_[fault.rail].empty() ? fault.rail : 0;
    const plan::NicPort own = port_of(fault.rank, rail);
    std::vector<diagnose::PortView> ends = {end_at(own)};
    if (const plan::NicPort other = port_of(fault.peer.value_or(fault.rank), rail); other != own) {
        ends.push_back(end_at(other));
    }
    conclude(diagnose::incident_of(fault.text, std::move(ends)));
}

void HealthMonitor::conclude(const diagnose::Incident& incident)
{
    has_concluded_ = true;
    bool returns_errors = true;
    for (std::uint32_t index = 0; index < attendees_.size(); index++) {
        const bool is_lost = attendees_[index].presence == AgentState::unreachable;
        returns_errors = returns_errors && attendees_[index].is_lenient && !is_lost;
        if (is_lost) {
            roster_.disconnect(NodeId{index});
        }
    }
    const std::string text =
        incident.text(returns_errors ? "MPI calls now return errors" : "the job has been ended");
    if (attendees_.size() > 1) {
        os::log_to_syslog(text);
    }
    if (!returns_errors) {
        fail("{}", text);
    }
    report(text);
    note(incident.headline);
    roster_.broadcast(rpc::NetworkFailed{incident.headline});
}

} // namespace moor::hub
