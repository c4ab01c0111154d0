#include "agent/failover_relay.hpp"

#include <algorithm>

namespace moor::agent {

void FailoverRelay::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::rail_advice) {
        filter_.forget_events();
        const rpc::Packet packet = frame.as<rpc::RailAdvice>();
        for (LocalRank& local : ranks_) {
            if (is_in_run(local)) {
                local.send(packet);
            }
        }
    } else if (frame.kind == rpc::Kind::relayed_signal) {
        deliver(frame.as<rpc::RelayedSignal>());
    }
}

// Ranks repeat their signals. So one is dropped rather than queued, here and in `deliver`, if its receiver
// has stopped reading.
void FailoverRelay::on_rank_message(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::path_event) {
        if (const auto event = frame.as<rpc::PathEvent>(); filter_.passes(event, Clock::now())) {
            hub_.send(event);
        }
    } else if (frame.kind == rpc::Kind::relayed_signal && hub_.is_drained()) {
        hub_.send(frame.as<rpc::RelayedSignal>());
    }
}

bool FailoverRelay::is_in_run(const LocalRank& local) const
{
    return local.connection && local.run == run_ && local.state != LocalRank::State::left;
}

void FailoverRelay::deliver(const rpc::RelayedSignal& signal)
{
    const auto local = std::ranges::lower_bound(ranks_, signal.to, {}, &LocalRank::rank);
    if (local != ranks_.end() && local->rank == signal.to && is_in_run(*local) &&
        !local->connection->has_backlog()) {
        local->send(signal);
    }
}

} // namespace moor::agent
