#include "testsuite/unit/hub/simulated_job.hpp"

#include "planner/make_record.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::hub::test {
namespace {

using namespace std::chrono_literals;

// Between the hub and an agent.
constexpr Duration latency = 1ms;

constexpr Duration probe_retry_interval = 100ms;

int number_of(NodeId node)
{
    return static_cast<int>(plan::index_of(node)) + 1;
}

plan::Interface interface_named(const std::string& name, int subnet, int node, std::uint32_t speed)
{
    plan::Interface interface = {.name = name, .speed = speed, .mtu = 1500};
    interface.addresses = {
        IpAddress::parse(fmt::format("10.{}.{}.{}/16", subnet, node / 256, node % 256)).value()};
    interface.index = subnet;
    interface.strict_rp_filter = subnet == 3; // so that the planner does not try to cross subnets
    return interface;
}

} // namespace

plan::Job job_of(const JobLayout& layout, RailSetup rails, const std::set<SimulatedJob::Nic>& unplugged)
{
    plan::Job job = {plan::read_policy({}), layout.placement, {}};
    for (const NodeId node : layout.nodes()) {
        plan::Inventory inventory = {layout.name_of(node),
                                     {interface_named("ib0", 2, number_of(node), 100'000)}};
        if (rails == RailSetup::standby) {
            inventory.interfaces.push_back(interface_named("eno2", 1, number_of(node), 1'000));
        } else if (rails == RailSetup::active) {
            inventory.interfaces.push_back(interface_named("ib1", 3, number_of(node), 100'000));
        } else if (rails == RailSetup::two_nics) {
            inventory.interfaces.push_back(interface_named("ib1", 2, 100 + number_of(node), 100'000));
        }
        std::vector<plan::ProviderEntry> entries;
        for (plan::Interface& interface : inventory.interfaces) {
            if (unplugged.contains({number_of(node), interface.name})) {
                interface.state = plan::LinkState::unplugged;
            } else {
                entries.push_back({"net", interface.name, interface.addresses.front(), true});
            }
        }
        plan::NodeRecord& record =
            job.nodes.emplace_back(planner::make_record(inventory, entries, job.policy, {}));
        record.probe_port = 12000;
        record.ports = {{12001, 12002}};
    }
    job.hypothetical = layout.node_count() == 1;
    return job;
}

SimulatedJob::SimulatedJob(int nodes, RailSetup rails, Duration link_timeout, const std::set<Nic>& unplugged)
    : layout_(layout_of(nodes)),
      choice_(job_of(layout_, rails, unplugged)),
      network_{layout_, choice_, {}, link_timeout, 3},
      unplugged_(unplugged)
{
    choice_.count_votes({});
    for (const NodeId node : layout_.nodes()) {
        std::ranges::copy(choice_.paths_from(node), std::back_inserter(network_.paths));
        agents_[number_of(node)];
    }
    on_timer = [this](const Timer& timer) {
        monitors_->on_timer(timer, [this](NodeId node) { return agents_.at(number_of(node)).has_crashed; });
    };
    on_message = [this](const Message& message) {
        after(latency, [this, message] {
            for (const NodeId node : message.node ? std::vector{*message.node} : layout_.nodes()) {
                deliver(number_of(node), message.frame);
            }
        });
    };
    monitors_.emplace(network_, actions, now());
    after(rpc::heartbeat_interval / 2, [this] { send_heartbeats(); });
}

void SimulatedJob::start()
{
    monitors_->release_ranks(rpc::AddressTable{});
    run_for(started);
}

void SimulatedJob::send_from(int node, const rpc::Packet& packet)
{
    after(latency, [this, node, packet] { monitors_->receive(NodeId(node - 1), frame_of(packet), now()); });
}

rpc::PathEvent SimulatedJob::path_event(int node, int peer, rpc::PathEvent::Outcome outcome,
                                        rpc::PathEvent::Cause cause)
{
    const auto own = NodeId(node - 1);
    return {2 * (node - 1),
            {own},
            plan::NicPort{NodeId(peer - 1)},
            fmt::format("rank {} on n{}", 2 * (peer - 1), peer),
            cause,
            outcome,
            "",
            {own, 1}};
}

void SimulatedJob::report(const rpc::PathEvent& event)
{
    send_from(number_of(event.port.node), event);
}

void SimulatedJob::unplug(const Nic& nic)
{
    unplugged_.insert(nic);
    report_health(nic.first, false);
}

void SimulatedJob::plug_in(const Nic& nic)
{
    unplugged_.erase(nic);
    report_health(nic.first, false);
}

SimulatedJob::Loss SimulatedJob::at(const Nic& nic)
{
    return [nic](const Nic& from, const Nic& to) { return from == nic || to == nic; };
}

SimulatedJob::Loss SimulatedJob::nowhere()
{
    return [](const Nic&, const Nic&) { return false; };
}

void SimulatedJob::continue_agent(int node)
{
    agents_.at(node).is_stopped = false;
    for (const rpc::Frame& frame : std::exchange(agents_.at(node).unread, {})) {
        deliver(node, frame);
    }
}

void SimulatedJob::crash(int node)
{
    stop_agent(node);
    agents_.at(node).has_crashed = true;
}

std::string SimulatedJob::printed() const
{
    std::string text;
    for (const Line& line : reports) {
        text += line.text + "\n";
    }
    return text;
}

void SimulatedJob::deliver(int node, const rpc::Frame& frame)
{
    Agent& agent = agents_.at(node);
    if (agent.is_stopped) {
        agent.unread.push_back(frame);
    } else if (frame.kind == rpc::Kind::monitor_rail) {
        const auto rail = frame.as<rpc::MonitorRail>();
        agent.rails[rail.rail] = rail.nics;
        for (const rpc::HeartbeatPeer& peer : rail.peers) {
            agent.heartbeats.push_back({{rail.rail, peer.path}});
        }
        if (unplugged_.contains({node, rail.nics.front().interface})) {
            report_health(node, false);
        }
    } else if (frame.kind == rpc::Kind::query_health) {
        report_health(node, true);
    } else if (frame.kind == rpc::Kind::open_endpoints) {
        open_endpoints(node, frame.as<rpc::OpenEndpoints>());
    } else if (frame.kind == rpc::Kind::close_endpoints) {
        agent.open = {};
    } else if (frame.kind == rpc::Kind::probe_request) {
        probe(node, agent.open.round_id, frame.as<rpc::ProbeRequest>(), {});
    }
}

void SimulatedJob::open_endpoints(int node, const rpc::OpenEndpoints& open)
{
    agents_.at(node).open = open;
    rpc::EndpointsOpened opened = {open.round_id};
    opened.addresses.resize(open.nics.size());
    for (const plan::Nic& nic : open.nics) {
        opened.link_is_down = opened.link_is_down || unplugged_.contains({node, nic.interface});
        if (opened.link_is_down || fails_to_open.contains({node, nic.interface})) {
            opened.failure = plan::FailedTrial{.detail = "fi_endpoint: Cannot allocate memory"};
        }
    }
    send_from(node, opened);
}

void SimulatedJob::probe(int node, int round_id, const rpc::ProbeRequest& request, Duration waited)
{
    const auto nic_at = [this](NodeId id, std::uint8_t position) {
        return Nic{number_of(id), agents_.at(number_of(id)).open.nics.at(position).interface};
    };
    if (agents_.at(node).open.round_id != round_id) {
        return;
    }
    rpc::ProbeResult result = {round_id};
    for (const rpc::ProbeTarget& target : request.targets) {
        const plan::Path& path = target.path;
        if (!is_answered(nic_at(path.from, path.from_nic), nic_at(path.to, path.to_nic), loses_probes)) {
            result.failed_probes.push_back(
                {.path = path, .waited = std::chrono::duration_cast<std::chrono::milliseconds>(waited)});
        }
    }
    if (result.failed_probes.empty() || waited >= request.timeout) {
        send_from(node, result);
    } else {
        after(probe_retry_interval,
              [=, this] { probe(node, round_id, request, waited + probe_retry_interval); });
    }
}

void SimulatedJob::send_heartbeats()
{
    after(rpc::heartbeat_interval, [this] { send_heartbeats(); });
    for (auto& [node, agent] : agents_) {
        if (agent.is_stopped) {
            continue;
        }
        bool has_changed = false;
        for (auto& [status, missed] : agent.heartbeats) {
            const int peer = number_of(status.path.to);
            const Nic from = {node, agent.rails.at(status.rail).at(status.path.from_nic).interface};
            const Nic to = {
                peer,
                choice_.interface_at(choice_.rail(status.rail), status.path.to, status.path.to_nic).name};
            missed = is_answered(from, to, loses_heartbeats) ? 0 : missed + 1;
            const rpc::PathState former = status.state;
            if (missed == 0) {
                status.state = rpc::PathState::alive;
            } else if (missed >= rpc::missed_heartbeat_limit && former == rpc::PathState::alive) {
                status.state = rpc::PathState::silent;
            }
            has_changed = has_changed || status.state != former;
        }
        if (has_changed) {
            report_health(node, false);
        }
    }
}

void SimulatedJob::report_health(int node, bool is_reply)
{
    const Agent& agent = agents_.at(node);
    rpc::HealthReport report = {.is_reply = is_reply};
    for (const Heartbeat& heartbeat : agent.heartbeats) {
        report.paths.push_back(heartbeat.status);
    }
    for (const auto& [rail, nics] : agent.rails) {
        for (std::size_t nic = 0; nic < nics.size(); nic++) {
            const bool is_down = unplugged_.contains({node, nics[nic].interface});
            if (is_down) {
                report.faults.push_back({rail, static_cast<std::uint8_t>(nic), {"has no carrier"}});
            }
            if (is_reply) {
                report.nic_reports.push_back(
                    {nics[nic].interface, "", is_down ? "has no carrier" : rpc::NicReport::up});
            }
        }
    }
    if (!agent.is_stopped) {
        send_from(node, report);
    }
}

// The answer comes back the same way.
bool SimulatedJob::is_answered(const Nic& from, const Nic& to, const Loss& loss) const
{
    return !agents_.at(to.first).is_stopped && !unplugged_.contains(from) && !unplugged_.contains(to) &&
           !loss(from, to) && !loss(to, from);
}

} // namespace moor::hub::test
