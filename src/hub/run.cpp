#include "hub/run.hpp"

#include "os/random.hpp"
#include "util/error.hpp"

#include <unistd.h>

namespace moor::hub {

Run::Run(os::EventLoop& loop, AgentTable& agents, StepLog& log, Duration agent_wait,
         std::function<void(const rpc::Hang&)> report_hang)
    : agents_(agents),
      executor_(
          loop, agents,
          {.on_timer = std::bind_front(&Run::on_timer, this),
           .end_job = [](const action::EndJob& end) { fail("{}", end.text); },
           .report_hang = [this, report = std::move(report_hang)](
                              const rpc::Hang& hang) { report(with_probe_obstacle(hang)); },
           .reply_with_status = std::bind_front(&Run::reply_with_status, this),
           .log = [this,
                   &log](const history::Event& event) { log.add(wireup_.step(), agents_.layout(), event); }}),
      wireup_(agents.layout(), agent_wait, executor_.actions()),
      hang_detector_(agents.layout(), executor_.actions()),
      status_server_(
          loop, rpc::StatusServer::hub_label(getpid()),
          [this] { executor_.handle([this] { hang_detector_.on_status_request(std::nullopt); }); }),
      status_serial_(os::random_number())
{
}

// Two events, so that the plan is on its way before the monitors are set up.
void Run::receive(NodeId node, const rpc::Frame& frame)
{
    executor_.handle([&] { dispatch(node, frame); });
    executor_.handle([this] { hand_over_from_wireup(); });
}

void Run::dispatch(NodeId node, const rpc::Frame& frame)
{
    switch (frame.kind) {
    case rpc::Kind::warning:
        if (!std::exchange(has_printed_warning_, true)) {
            executor_.actions().report(frame.as<rpc::Warning>().text);
        }
        return;
    case rpc::Kind::stalled:
        return hang_detector_.on_stalled(node, frame.as<rpc::Stalled>(),
                                         monitors_ && monitors_->has_outage());
    case rpc::Kind::job_status:
        return hang_detector_.on_status_request(node);
    case rpc::Kind::node_state:
        return hang_detector_.on_node_state(node, frame.as<rpc::NodeState>());
    case rpc::Kind::relayed_signal:
        return relay(frame.as<rpc::RelayedSignal>());
    default:
        if (!wireup_.receive(node, frame) && monitors_) {
            monitors_->receive(node, frame, Clock::now());
        }
    }
}

// Ranks repeat their signals, so none is queued for an agent that has stopped reading.
void Run::relay(const rpc::RelayedSignal& signal)
{
    if (signal.to < 0 || signal.to >= agents_.placement().size()) {
        return;
    }
    const NodeId node = agents_.placement().location_of(signal.to).node;
    if (!agents_.has_backlog(node)) {
        executor_.actions().send(node, signal);
    }
}

void Run::hand_over_from_wireup()
{
    if (wireup_.network() && !monitors_) {
        monitors_.emplace(*wireup_.network(), executor_.actions(), Clock::now());
    }
    if (const std::optional<rpc::Packet> address_table = wireup_.take_address_table()) {
        monitors_->release_ranks(*address_table);
    }
}

void Run::on_timer(const Timer& timer)
{
    if (timer.kind == Timer::Kind::rank_states) {
        hang_detector_.on_timer();
    } else if (monitors_) {
        monitors_->on_timer(timer, [this](NodeId node) { return agents_.is_unreachable(node); });
    } else {
        wireup_.on_timer();
    }
}

void Run::pause_monitors()
{
    if (monitors_) {
        executor_.handle([this] { monitors_->pause(); });
    }
}

void Run::resume_monitors()
{
    if (monitors_) {
        executor_.handle([this] { monitors_->resume(); });
    }
}

// A dead path that no probe could find looks like a deadlock.
rpc::Hang Run::with_probe_obstacle(rpc::Hang hang) const
{
    if (monitors_ && !monitors_->probe_obstacle().empty()) {
        hang.details += "\n  the network may be at fault too, since " + monitors_->probe_obstacle();
    }
    return hang;
}

void Run::reply_with_status(action::ReplyWithStatus reply)
{
    rpc::JobStatus status = monitors_ ? monitors_->status() : rpc::JobStatus{};
    status.serial = status_serial_;
    status.nodes = std::move(reply.nodes);
    const rpc::Packet packet = status;
    status_server_.reply(packet);
    for (const NodeId node : reply.requesters) {
        agents_.send(node, packet);
    }
}

} // namespace moor::hub
