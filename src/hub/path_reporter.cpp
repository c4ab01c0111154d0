#include "hub/path_reporter.hpp"

#include <algorithm>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// The ranks that one fault hits report at about the same time, and so do the agents.
constexpr Duration gather_time = 500ms;

// Ranks give up a silent port a little before lost heartbeats can show which end is at fault.
constexpr Duration silence_gather_time = 1500ms;

// A pair of ranks may take this long after the end of an outage to make new connections.
constexpr Duration outage_aftermath = 10s;

} // namespace

PathReporter::PathReporter(const ProvedNetwork& network, HealthMonitor& health, Actions& actions)
    : choice_(network.choice),
      health_(health),
      actions_(actions),
      text_(network),
      log_(network.choice, actions)
{
}

void PathReporter::on_event(const rpc::PathEvent& event)
{
    if (!is_planned(event.port) || !is_planned(event.peer_port.value_or(event.port)) ||
        (event.outcome == Outcome::left && !is_planned(event.now_on)) || event.outcome > Outcome::stuck) {
        return;
    }
    if (is_paused_ && event.outcome == Outcome::stuck) { // the peer has probably exited
        return;
    }
    evidence(event.outcome).add(event, health_.elapsed());
    const bool is_silent =
        event.cause == rpc::PathEvent::Cause::silent && event.outcome != Outcome::reconnected;
    if (const Duration time = is_silent ? silence_gather_time : gather_time; time > gathering_for_) {
        gathering_for_ = time;
        actions_.start_timer({Timer::Kind::path_events}, is_paused_ ? Duration::zero() : time);
    }
}

bool PathReporter::is_planned(const plan::NicPort& port) const
{
    return plan::index_of(port.node) < choice_.job().nodes.size() && port.rail < choice_.rails().count() &&
           port.nic < choice_.nic_count(port.rail, port.node);
}

void PathReporter::report()
{
    gathering_for_ = {};
    actions_.cancel_timer({Timer::Kind::path_events});
    report_moves();
    report_reconnections();
    if (const auto slow = evidence(Outcome::stayed).take_unread(health_.elapsed()); !slow.faults.empty()) {
        announce(text_.stayed(slow.faults), slow.is_news);
    }
    if (const auto stuck = evidence(Outcome::stuck).take_unread(health_.elapsed()); !stuck.faults.empty()) {
        health_.log_event(text_.stuck(stuck.faults));
    }
}

void PathReporter::report_moves()
{
    const PathEvidence::Unread moves = evidence(Outcome::left).take_unread(health_.elapsed());
    if (moves.faults.empty()) {
        return;
    }
    std::vector<plan::NicPort> now_on;
    for (const PathFault& fault : moves.faults) {
        now_on.push_back(fault.event.now_on);
    }
    log_.on_paths_left(moves.faults, text_.path_fault(moves.faults.front()), now_on);
    announce(text_.moved(text_.path_faults(moves.faults), now_on), moves.is_news);
}

// New connections are no news after an outage, or on a port that ranks have had to leave.
void PathReporter::report_reconnections()
{
    PathEvidence& paths = evidence(Outcome::reconnected);
    const std::vector<rpc::PathEvent> events = paths.unread();
    if (events.empty()) {
        return;
    }
    const std::set<plan::NicPort> left = evidence(Outcome::left).named_ports(health_.elapsed());
    paths.forget_unread([&](const plan::NicPort& port) {
        return left.contains(port) || health_.had_fault_within(port.node, port.rail, outage_aftermath);
    });
    PathEvidence::Unread unexplained = paths.take_unread(health_.elapsed());
    if (unexplained.faults.empty()) {
        unexplained.faults = {{events.front().port, events.front()}};
    }
    log_.on_reconnected(text_.path_fault(unexplained.faults.front()));
    announce(text_.reconnected(unexplained.faults), unexplained.is_news);
}

void PathReporter::announce(const std::string& line, bool is_news)
{
    if (is_news) {
        actions_.report(line);
    }
    health_.log_event(line);
}

} // namespace moor::hub
