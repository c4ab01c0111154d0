// The output of the hub's state machines. They do no I/O, start no timer and print nothing themselves: each
// event appends to a list of actions. In a job the ActionExecutor carries those out, and in a unit test a
// simulator.
#pragma once

#include "history/record.hpp"
#include "plan/routing.hpp"
#include "rpc/wait_messages.hpp"
#include "util/clock.hpp"

#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace moor::hub {

// Names a timer. At most one timer of each name is running.
struct Timer {
    enum class Kind : std::uint8_t {
        // HealthMonitor
        health_tick,
        link_events,
        // ProbeRound
        probe_round,
        // PathReporter
        path_events,
        // FailoverManager
        reroute,
        rail_retry,
        nic_port,
        // HangDetector
        rank_states,
        // Cancellation
        further_deaths,
    };

    Kind kind = {};
    plan::NicPort port = {}; // for Kind::nic_port, and its rail for Kind::rail_retry

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Timer&, const Timer&) = default;
};

namespace action {

struct Send {
    NodeId node;
    rpc::Packet packet;
};

struct Broadcast {
    rpc::Packet packet;
};

// See AgentTable::set_ack_timeout.
struct SetAckTimeout {
    NodeId node;
    Duration timeout;
};

// See AgentTable::disconnect.
struct Disconnect {
    NodeId node;
};

// Replaces a running timer of that name. Time in which the hub is stopped does not count.
struct StartTimer {
    Timer timer;
    Duration delay;
};

struct CancelTimer {
    Timer timer;
};

// A message for the user, in the form that `report` takes.
struct Report {
    std::string text;
};

// One line for standard error, with no prefix and no escaping.
struct PrintJson {
    std::string text;
};

// For the step's record in the system log.
struct Log {
    history::Event event;
};

// The actions that follow this one are dropped.
struct EndJob {
    std::string text;
    int status = 1;
    bool status_is_known = true;
};

// All ranks of this job are blocked. The root hub decides whether to print that, since it knows the job tree.
struct ReportHang {
    rpc::Hang hang;
};

// Answers `moorctl status`: on the hub's own status socket, and through the agents that forwarded a request.
struct ReplyWithStatus {
    std::vector<rpc::NodeState> nodes;
    std::set<NodeId> requesters;
};

} // namespace action

using Action = std::variant<action::Send, action::Broadcast, action::SetAckTimeout, action::Disconnect,
                            action::StartTimer, action::CancelTimer, action::Report, action::PrintJson,
                            action::Log, action::EndJob, action::ReportHang, action::ReplyWithStatus>;

// The machines of one run share one list, so that their actions keep their order.
class Actions {
public:
    void add(Action action) { list_.push_back(std::move(action)); }
    std::vector<Action> take() { return std::exchange(list_, {}); }

    void send(NodeId node, const rpc::Packet& packet) { add(action::Send{node, packet}); }
    void broadcast(const rpc::Packet& packet) { add(action::Broadcast{packet}); }
    void start_timer(const Timer& timer, Duration delay) { add(action::StartTimer{timer, delay}); }
    void cancel_timer(const Timer& timer) { add(action::CancelTimer{timer}); }
    void report(std::string text) { add(action::Report{std::move(text)}); }
    void log(history::Event event) { add(action::Log{std::move(event)}); }
    void end_job(std::string text) { add(action::EndJob{std::move(text)}); }

private:
    std::vector<Action> list_;
};

} // namespace moor::hub
