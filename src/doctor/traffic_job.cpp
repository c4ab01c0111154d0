#include "doctor/traffic_job.hpp"

#include "diagnose/json.hpp"
#include "doctor/traffic.hpp"
#include "os/host.hpp"
#include "os/mapping.hpp"
#include "rpc/daemons.hpp"
#include "util/hostlist.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace moor::doctor {
namespace {

constexpr int max_traffic_runs = 4;
constexpr std::size_t max_distinct_outputs = 8;

constexpr const char* traffic_advice = "send the file of --capture with a bug report";

// From the leader. With no contact, there are no more runs.
struct TrafficOrder {
    std::optional<rpc::HubContact> contact = {};
    std::uint32_t first_step = 0;

    void fields(auto& visit) { visit.all(contact, first_step); }
};

// One step on one node.
struct StepProgress {
    int ranks_left = 0;
    Duration time = {};
    std::string error = {};

    void fields(auto& visit) { visit.all(ranks_left, time, error); }
};

struct TrafficReply {
    std::vector<StepProgress> steps;
    ChildOutput output = {};

    void fields(auto& visit) { visit.all(steps, output); }
};

rpc::AgentConfig traffic_config(const NodeGroup& group, const plan::PolicySources& sources, Duration patience,
                                const TrafficOrder& order)
{
    const auto self = static_cast<Rank>(group.self());
    rpc::AgentConfig config = {*order.contact,
                               order.contact->agent_socket(self),
                               group.node_name(),
                               {self},
                               static_cast<Rank>(group.size()),
                               group.size(),
                               {sources.iface, sources.provider, "json", sources.site},
                               sources.environment,
                               rpc::TaskParent::agent,
                               getpid()};
    if (group.size() == 1) { // its two ranks take the network that would lead to other nodes
        config.ranks = {0, 1};
        config.size = 2;
        config.spawn_info.network_scope = rpc::SpawnInfo::NetworkScope::other_nodes;
        os::set_variable(config.environment, settings::shm.name, "off");
    } else {
        os::drop_own_addresses(config.hub_contact.addresses);
    }
    os::set_variable(config.environment, settings::stall_report.name,
                     fmt::format("{:.0f}", seconds(patience) / 2));
    config.command.programs = {
        {{own_program(), "traffic-rank", std::to_string(order.first_step)}, config.size}};
    config.command.binding.mode = rpc::Binding::Mode::none;
    return config;
}

TrafficReply run_own_ranks(const rpc::AgentConfig& config, Duration patience)
{
    TrafficReply reply = {
        std::vector(traffic_steps().size(), StepProgress{static_cast<int>(config.ranks.size())})};
    const auto start = [&](int output) { return rpc::start_agent_as_child(config, -1, output, -1); };
    reply.output = watch_child(start, patience, [&](std::string_view text) {
        const std::optional<StepLine> line = StepLine::parse(text);
        if (line) {
            StepProgress& step = reply.steps[line->step];
            step = {step.ranks_left - 1, std::max(step.time, line->time),
                    step.error.empty() ? line->error : step.error};
        }
        return line.has_value();
    });
    return reply;
}

TrafficRun collect_output(const os::Descriptor& hub_output, const std::vector<TrafficReply>& replies,
                          const std::vector<std::string>& names)
{
    TrafficRun run;
    const std::string text = os::read_memfd(hub_output);
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        (line.starts_with('{') ? run.network_report : run.messages.emplace_back()) = line;
    }
    for (const TrafficReply& reply : replies) {
        if (reply.output == ChildOutput{} || run.outputs.size() == max_distinct_outputs ||
            std::ranges::count(run.outputs, reply.output, &TrafficRun::NodeOutput::output) != 0) {
            continue;
        }
        std::vector<std::string> alike;
        for (std::size_t node = 0; node < replies.size(); node++) {
            if (replies[node].output == reply.output) {
                alike.push_back(names[node]);
            }
        }
        run.outputs.push_back({fold_names(alike), reply.output});
    }
    return run;
}

std::string network_in(const std::string& network_report)
{
    const diagnose::Json json = diagnose::Json::parse(network_report, nullptr, false);
    return json.is_object() && json.value("state", "") == "proved"
               ? fmt::format("{} on {}", json.value("provider", ""), json.value("network", ""))
               : "";
}

// A node that had to be stopped comes first, since the hub then only reports the loss of its agent.
std::string why_it_stopped(const TrafficRun& run)
{
    for (const auto& [nodes, output] : run.outputs) {
        if (!output.failure.empty()) {
            return fmt::format("the job on {} {}", nodes, output.failure);
        }
    }
    constexpr std::string_view prefix = "moor: ";
    const auto last = std::find_if(run.messages.rbegin(), run.messages.rend(),
                                   [&](const std::string& line) { return line.starts_with(prefix); });
    return last != run.messages.rend() ? last->substr(prefix.size()) : "the job ended without a message";
}

// Sums up one step over all nodes.
void judge_step(TrafficResult& result, std::size_t step, const std::vector<TrafficReply>& replies,
                const std::vector<std::string>& names)
{
    std::vector<std::pair<Duration, std::size_t>> times;
    std::vector<std::string> unfinished;
    for (std::size_t node = 0; node < replies.size(); node++) {
        const StepProgress& progress = replies[node].steps.at(step);
        if (progress.ranks_left > 0) {
            unfinished.push_back(names[node]);
        } else if (!progress.error.empty()) {
            result.detail = result.nodes.empty() ? progress.error : result.detail;
            result.nodes.push_back(names[node]);
        } else if (progress.time > Duration::zero()) {
            times.emplace_back(progress.time, node);
        }
    }
    result.outcome = !unfinished.empty()     ? StepOutcome::unfinished
                     : !result.nodes.empty() ? StepOutcome::wrong
                                             : StepOutcome::passed;
    result.nodes = unfinished.empty() ? result.nodes : unfinished;
    if (!times.empty()) {
        std::ranges::sort(times);
        result.median = std::chrono::nanoseconds(times[times.size() / 2].first).count();
        result.slowest = std::chrono::nanoseconds(times.back().first).count();
        result.slowest_node = names[times.back().second];
    }
}

// Returns the step at which the next run should begin. A job that cannot start gets no next run.
std::size_t judge_run(Report& report, std::size_t first_step, const std::vector<TrafficReply>& replies,
                      const TrafficRun& run)
{
    const std::vector<std::string> names = report.names();
    for (std::size_t step = 0; step < report.traffic.size(); step = std::max(step + 1, first_step)) {
        TrafficResult& result = report.traffic[step];
        judge_step(result, step, replies, names);
        if (result.outcome == StepOutcome::unfinished) {
            result.detail = why_it_stopped(run);
        }
        if (result.outcome != StepOutcome::passed) {
            const char* what =
                result.outcome == StepOutcome::wrong ? "gave a wrong result" : "did not finish";
            report.problems.push_back(
                {Severity::fault,
                 "traffic",
                 result.nodes,
                 {fmt::format("the step \"{}\" {}: {}", result.step, what, result.detail), "",
                  traffic_advice}});
        }
        if (result.outcome == StepOutcome::unfinished) {
            return step == 0 ? report.traffic.size() : step + 1;
        }
    }
    if (!run.messages.empty()) { // the job may have passed on another network than the best
        report.problems.push_back({Severity::warning,
                                   "traffic",
                                   names,
                                   {"the traffic job printed\n  " + join(run.messages, "\n  ")}});
    }
    return report.traffic.size();
}

} // namespace

void run_traffic_job(NodeGroup& group, const plan::PolicySources& sources, Duration patience, Report& report,
                     const std::function<void(TrafficRun)>& on_run)
{
    const auto run_order = [&](const TrafficOrder& order) {
        return group.gather(run_own_ranks(traffic_config(group, sources, patience, order), patience));
    };
    if (!group.is_leader()) {
        for (TrafficOrder order; (order = group.scatter<TrafficOrder>({})).contact;) {
            run_order(order);
        }
        return;
    }
    for (std::string& name : traffic_steps()) {
        report.traffic.push_back({std::move(name)});
    }
    const rpc::HubListener listener = {plan::read_policy(sources).ports.value_or(PortRange{})};
    std::size_t first_step = 0;
    for (int count = 0; count < max_traffic_runs && first_step < report.traffic.size(); count++) {
        const os::Descriptor hub_output = os::create_memfd(0);
        rpc::HubProcess hub =
            rpc::start_hub(rpc::CallerLocation::command,
                           group.size() > 1 ? std::optional(listener) : std::nullopt, {}, hub_output.get());
        const TrafficOrder order = {hub.contact, static_cast<std::uint32_t>(first_step)};
        const std::vector<TrafficReply> replies = run_order(group.scatter(std::vector(group.size(), order)));
        TrafficRun run = collect_output(hub_output, replies, report.names());
        report.traffic_network = count == 0 ? network_in(run.network_report) : report.traffic_network;
        run.first_step = report.traffic[first_step].step;
        first_step = judge_run(report, first_step, replies, run);
        on_run(std::move(run));
    }
    group.scatter(std::vector<TrafficOrder>(group.size()));
}

} // namespace moor::doctor
