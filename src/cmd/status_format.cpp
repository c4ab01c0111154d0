#include "cmd/status_format.hpp"

#include "diagnose/hang_report.hpp"
#include "diagnose/json.hpp"
#include "diagnose/link_report.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

namespace moor::cmd {
namespace {

using diagnose::Json;

// The version of the JSON. Fields may be added without raising it.
constexpr int status_version = 1;

constexpr std::size_t max_nodes_listed = 16;

std::string describe_bytes(std::uint64_t bytes)
{
    constexpr std::array units = {"kB", "MB", "GB", "TB", "PB"};
    double amount = static_cast<double>(bytes) / 1000;
    std::size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < units.size(); unit++) {
        amount /= 1000;
    }
    return fmt::format("{:.1f} {}", amount, units[unit]);
}

// In a large job, the healthy NICs are summed by interface name.
std::string describe_nics(const rpc::JobStatus& status)
{
    std::vector<std::vector<std::string>> rows;
    const auto add_row = [&](const std::string& nodes, const rpc::NicReport& nic) {
        const bool has_two_names = !nic.device.empty() && !nic.device.starts_with(nic.interface);
        rows.push_back(
            {nodes, has_two_names ? fmt::format("{} ({})", nic.interface, nic.device) : nic.interface,
             "sent " + describe_bytes(nic.bytes_sent), "received " + describe_bytes(nic.bytes_received),
             diagnose::describe_port_report(nic)});
    };
    std::map<std::string, std::pair<std::vector<std::string>, rpc::NicReport>> sums;
    for (const rpc::NodeState& node : status.nodes) {
        for (const rpc::NicReport& nic : node.nic_reports) {
            const bool is_healthy =
                nic.state == rpc::NicReport::up && nic.risen_counters.empty() && nic.events.empty();
            if (status.nodes.size() <= max_nodes_listed || !is_healthy) {
                add_row(node.name, nic);
                continue;
            }
            auto& [names, sum] = sums[nic.interface];
            names.push_back(node.name);
            sum = {nic.interface, "", nic.state, sum.bytes_sent + nic.bytes_sent,
                   sum.bytes_received + nic.bytes_received};
        }
    }
    for (const auto& [interface, sum] : sums) {
        add_row(fold_names(sum.first), sum.second);
    }
    return rows.empty()
               ? ""
               : "\ninterfaces, since the job began, for all that runs on their nodes:" + tabulate(rows);
}

Json json_of_pending(const rpc::PendingMessage& pending)
{
    return {{"direction", pending.is_send ? "send" : "receive"},
            {"peer", pending.peer == rpc::PendingMessage::any_source ? Json() : Json(pending.peer)},
            {"other_job", pending.is_in_other_job},
            {"tag", pending.tag ? Json(*pending.tag) : Json()},
            {"collective", pending.is_collective},
            {"communicator", pending.communicator}};
}

Json json_of_rank(const rpc::RankState& state, const std::string& node)
{
    Json pending = Json::array();
    for (const rpc::PendingMessage& one : state.pending) {
        pending.push_back(json_of_pending(one));
    }
    return {{"rank", state.rank},
            {"node", node},
            {"activity", name_of(state.activity)},
            {"call", state.call},
            {"still_seconds", seconds(state.blocked_for)},
            {"pending", pending},
            {"pending_count", state.pending_count},
            {"unclaimed", state.unexpected ? json_of_pending(*state.unexpected) : Json()}};
}

Json json_of_nic(const rpc::NicReport& nic, const std::string& node)
{
    Json risen = Json::object();
    for (const plan::ErrorCounter& counter : nic.risen_counters) {
        risen[counter.name] = counter.value;
    }
    std::vector<std::string> events;
    events.reserve(nic.events.size());
    for (const plan::FaultCode event : nic.events) {
        events.push_back(plan::describe_fault(event).seen);
    }
    return {{"node", node},
            {"interface", nic.interface},
            {"device", nic.device},
            {"state", nic.state},
            {"bytes_sent", nic.bytes_sent},
            {"bytes_received", nic.bytes_received},
            {"counters_risen", risen},
            {"events", events}};
}

} // namespace

std::string status_text(const std::string& label, const rpc::JobStatus& status)
{
    std::string text =
        fmt::format("{}, on {}:", label,
                    status.provider.empty() ? "shared memory"
                                            : fmt::format("{} over {}", status.provider, status.network));
    text += diagnose::describe_waits(status.nodes);
    for (const std::string& hint : diagnose::find_hints(status.nodes)) {
        text += "\n  " + hint;
    }
    text += describe_nics(status);
    return status.health_events.empty() ? text : text + "\nevents:\n  " + join(status.health_events, "\n  ");
}

std::string status_json(const std::string& label, const rpc::JobStatus& status)
{
    Json ranks = Json::array();
    Json nics = Json::array();
    for (const rpc::NodeState& node : status.nodes) {
        for (const rpc::RankState& state : node.ranks) {
            ranks[state.rank] = json_of_rank(state, node.name);
        }
        for (const rpc::NicReport& nic : node.nic_reports) {
            nics.push_back(json_of_nic(nic, node.name));
        }
    }
    const Json whole = {{"version", status_version},
                        {"name", label},
                        {"provider", status.provider},
                        {"network", status.network},
                        {"ranks", ranks},
                        {"cycle", diagnose::find_cycle(status.nodes)},
                        {"odd_ranks", diagnose::find_outlier_ranks(status.nodes)},
                        {"interfaces", nics},
                        {"events", status.health_events}};
    return diagnose::one_line(whole);
}

} // namespace moor::cmd
