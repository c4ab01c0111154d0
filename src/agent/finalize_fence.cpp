#include "agent/finalize_fence.hpp"

#include <utility>

namespace moor::agent {

using rpc::Kind;

void FinalizeFence::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == Kind::fence_complete) {
        complete();
    } else if ((frame.kind == Kind::rejoin || frame.kind == Kind::idle) && !awaiting_hub_.empty()) {
        awaiting_hub_.front()->send(frame.kind);
        awaiting_hub_.pop_front();
    } else if (frame.kind == Kind::ranks_exited) {
        on_ranks_exited(frame.as<rpc::RanksExited>());
    }
}

void FinalizeFence::on_rank_message(LocalRank& local, const rpc::Frame& frame)
{
    if (frame.kind == Kind::exited_rank_needed) {
        hub_.send(frame.as<rpc::ExitedRankNeeded>());
    } else if (frame.kind == Kind::idle) {
        go_idle(local);
    } else if (frame.kind == Kind::ranks_exited) {
        on_process_exit(local);
    } else if (frame.kind == Kind::enter_fence) {
        enter(local);
    } else if (frame.kind == Kind::rejoin) {
        rejoin(local);
    }
}

void FinalizeFence::on_process_exit(LocalRank& local)
{
    if (local.state == LocalRank::State::idle && local.run == run_) {
        hub_.send(rpc::RanksExited{{local.rank}});
        enter(local);
        local.state = LocalRank::State::left;
    }
}

void FinalizeFence::send_exited_ranks(LocalRank& local) const
{
    if (!exited_.ranks.empty()) {
        local.send(exited_);
    }
}

// When the node's last active rank goes idle, all ranks may exit, and the launcher then kills the agent. The
// hub must learn first that this is no failure.
void FinalizeFence::go_idle(LocalRank& local)
{
    if (local.state == LocalRank::State::active) {
        local.state = LocalRank::State::idle;
        is_idle_at_hub_ = ++idle_ + entered_ == ranks_.size();
        confirm(local, Kind::idle, is_idle_at_hub_);
    }
}

void FinalizeFence::enter(LocalRank& local)
{
    if (local.state == LocalRank::State::active || local.state == LocalRank::State::idle) {
        idle_ -= local.state == LocalRank::State::idle ? 1 : 0;
        local.state = LocalRank::State::leaving;
        if (++entered_ == ranks_.size()) {
            hub_.send(Kind::enter_fence);
        }
    }
}

void FinalizeFence::rejoin(LocalRank& local)
{
    if (local.state == LocalRank::State::active) {
        return;
    }
    const bool was_idle = std::exchange(local.state, LocalRank::State::active) == LocalRank::State::idle;
    (was_idle ? idle_ : entered_)--;
    confirm(local, Kind::rejoin, std::exchange(is_idle_at_hub_, false) || !was_idle);
}

// Echoes `kind` to the rank, either at once or when the hub has echoed it.
void FinalizeFence::confirm(LocalRank& local, Kind kind, bool needs_hub)
{
    if (needs_hub) {
        awaiting_hub_.push_back(&local);
        hub_.send(kind);
    } else {
        local.send(kind);
    }
}

void FinalizeFence::complete()
{
    for (LocalRank& local : ranks_) {
        if (local.state == LocalRank::State::leaving) {
            local.state = LocalRank::State::left;
            local.send(Kind::fence_complete);
        }
    }
}

void FinalizeFence::on_ranks_exited(const rpc::RanksExited& exited)
{
    exited_.ranks.insert(exited_.ranks.end(), exited.ranks.begin(), exited.ranks.end());
    const rpc::Packet packet = exited;
    for (LocalRank& local : ranks_) {
        if (local.run == run_) {
            local.send(packet);
        }
    }
}

} // namespace moor::agent
