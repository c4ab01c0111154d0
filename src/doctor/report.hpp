// What doctor finds, as plain data, and its output as text or JSON. The strings in `fields` are the JSON's
// keys.
#pragma once

#include "plan/error_counters.hpp"
#include "plan/fault_table.hpp"

namespace moor::doctor {

enum class Severity : std::uint8_t { warning, fault };

constexpr auto names_of(Severity)
{
    return std::array{"warning", "fault"};
}

struct Problem {
    Severity severity = Severity::fault;
    std::string check; // limits, network, settings, slurm, versions, reach, loss, speed or traffic
    std::vector<std::string> nodes;
    plan::Finding finding;

    void fields(auto& visit)
    {
        visit("severity", severity);
        visit("check", check);
        visit("nodes", nodes);
        finding.fields(visit);
    }
};

// Something that should be the same on all nodes.
struct Fact {
    std::string name;
    std::string value;

    void fields(auto& visit)
    {
        visit("name", name);
        visit("value", value);
    }
};

// The result of one node's own checks.
struct NodeReport {
    std::string node;
    std::vector<Fact> facts = {};
    std::vector<Problem> problems = {};

    void fields(auto& visit) { visit.all(node, facts, problems); }
};

enum class Outcome : std::uint8_t {
    measured,
    silent,     // not even a small message was answered
    large_lost, // small messages were answered, but a large one never arrived
    damaged,    // bytes arrived that were not sent
    failed,     // the provider reported an error
};

constexpr auto names_of(Outcome)
{
    return std::array{"measured", "silent", "large lost", "damaged", "failed"};
}

// Traffic from one node to another, as the receiver saw it.
struct Measurement {
    std::uint32_t from = 0; // indices into Report::nodes
    std::uint32_t to = 0;
    Outcome outcome = Outcome::measured;
    std::string detail = {};
    std::uint64_t latency = 0;   // nanoseconds, for half of the quickest round trip
    std::uint64_t bandwidth = 0; // bytes a second, of the quickest transfer
    std::uint32_t datagrams = 0; // 0 if UDP does not pass at all
    std::uint32_t lost = 0;

    void fields(auto& visit)
    {
        visit("from", from);
        visit("to", to);
        visit("outcome", outcome);
        visit("detail", detail);
        visit("latency_ns", latency);
        visit("bytes_per_second", bandwidth);
        visit("datagrams", datagrams);
        visit("datagrams_lost", lost);
    }
};

// One node's NIC in a trial.
struct TrialNic {
    std::string label; // "ib0 (mlx5_0:1)"; empty if the node has none that can be tried
    std::uint32_t mtu = 0;
    std::uint32_t speed = 0;
    // The error counters that rose during the trial.
    std::vector<plan::ErrorCounter> risen = {};

    void fields(auto& visit)
    {
        visit("interface", label);
        visit("mtu", mtu);
        visit("megabits_per_second", speed);
        visit("counters_that_rose", risen);
    }
};

// The measurements over one NIC of each node.
struct Trial {
    std::string provider;
    std::string network;
    std::vector<TrialNic> nics; // by node
    std::vector<Measurement> measurements = {};

    void fields(auto& visit)
    {
        visit("provider", provider);
        visit("network", network);
        visit("ports", nics);
        visit("measurements", measurements);
    }
};

enum class StepOutcome : std::uint8_t {
    not_run,
    passed,
    wrong,      // it finished, with other data than were sent
    unfinished, // the job failed, crashed or hung in it
};

constexpr auto names_of(StepOutcome)
{
    return std::array{"not run", "passed", "wrong", "unfinished"};
}

// One step of the traffic job, over all nodes.
struct TrafficResult {
    std::string step;
    StepOutcome outcome = StepOutcome::not_run;
    std::vector<std::string> nodes = {}; // on which it has not passed
    std::string detail = {};
    std::uint64_t median = 0; // nanoseconds for one repetition
    std::uint64_t slowest = 0;
    std::string slowest_node = {};

    void fields(auto& visit)
    {
        visit("step", step);
        visit("outcome", outcome);
        visit("nodes", nodes);
        visit("detail", detail);
        visit("median_ns", median);
        visit("slowest_ns", slowest);
        visit("slowest_node", slowest_node);
    }
};

struct Report {
    std::vector<NodeReport> nodes;
    std::vector<Trial> trials = {};
    std::vector<Problem> problems = {}; // faults first

    // Only with --capture.
    std::string traffic_network = {}; // "verbs;ofi_rxm on ib0", once the traffic job has started
    std::vector<TrafficResult> traffic = {};

    std::vector<std::string> names() const;
    bool is_healthy() const; // true if there are only warnings
};

// The first node's facts, a map of each trial, the problems with their advice, and the verdict.
std::string as_text(const Report& report);

// The verdict in one line, as the reason for which a node is drained.
std::string as_line(const Report& report);

std::string as_json(const Report& report);

// "12.5 us" and "1.2 GB/s".
std::string describe_latency(std::uint64_t nanoseconds);
std::string describe_bandwidth(std::uint64_t bytes_per_second);

} // namespace moor::doctor
