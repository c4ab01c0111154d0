#include "agent/clerk.hpp"

#include "base/kernel_file.hpp"
#include "boot/allocation.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

using boot::Activity;
using boot::Kind;

// A rank that waits looks for questions about three times a second.
constexpr auto time_for_ranks = std::chrono::milliseconds(1500);

bool is_stopped(const boot::Line& line)
{
    ucred peer = {};
    socklen_t size = sizeof peer;
    getsockopt(line.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    const std::string status = read_kernel_file(fmt::format("/proc/{}/stat", peer.pid));
    const std::string after_name = status.substr(status.rfind(')') + 1);
    return after_name.starts_with(" T") || after_name.starts_with(" t");
}

} // namespace

Clerk::Clerk(boot::Loop& loop, Uplink& hub, Slots& slots, const boot::AgentBrief& brief, int run,
             Inspection inspect)
    : loop_(loop),
      hub_(hub),
      slots_(slots),
      node_name_(brief.node_name),
      run_(run),
      inspect_(std::move(inspect)),
      stalls_(slots.size())
{
    const auto slurm = boot::Allocation::in(brief.environment);
    if (!slurm.job.empty() && brief.ranks.front() == 0) {
        const std::string step = slurm.step ? slurm.step->id : "";
        desk_.emplace(loop, boot::Desk::of_step(slurm.job, step), [this] { hub_.send(Kind::status); });
    }
}

void Clerk::hear_hub(const boot::Frame& frame)
{
    if (frame.kind == Kind::census) {
        begin_census();
    } else if (frame.kind == Kind::status && desk_) {
        desk_->answer(frame.as<boot::Status>());
    } else if (frame.kind == Kind::severed) {
        const boot::Packet news = frame.as<boot::Severed>();
        for (Slot& slot : slots_) {
            if (is_member(slot)) {
                slot.send(news);
            }
        }
    }
}

void Clerk::hear_rank(const Slot& slot, const boot::Frame& frame)
{
    if (frame.kind == Kind::link_fault) {
        hub_.send(frame.as<boot::LinkFault>());
    } else if (frame.kind == Kind::lenient) {
        if (lenient_.insert(slot.rank).second && lenient_.size() == slots_.size()) {
            hub_.send(Kind::lenient);
        }
    } else if (frame.kind == Kind::stalled) {
        if (const auto all = stalls_.add(slot.rank, frame.as<boot::Stalled>())) {
            hub_.send(*all);
        }
    } else if (frame.kind == Kind::rank_state) {
        asked_.erase(slot.rank);
        answers_[slot.rank] = frame.as<boot::RankState>();
        if (asked_.empty() && deadline_) {
            finish_census();
        }
    }
}

bool Clerk::is_member(const Slot& slot) const
{
    return slot.line && slot.run == run_ &&
           (slot.state == Slot::State::active || slot.state == Slot::State::leaving);
}

Activity Clerk::guess_activity(const Slot& slot) const
{
    if (!is_member(slot)) {
        return slot.run < run_ ? Activity::absent : Activity::finished;
    }
    return is_stopped(*slot.line) ? Activity::stopped : Activity::running;
}

void Clerk::begin_census()
{
    answers_.clear();
    for (Slot& slot : slots_) {
        if (is_member(slot) && asked_.insert(slot.rank).second) {
            slot.send(Kind::census);
        }
    }
    deadline_ = loop_.after(time_for_ranks, [this] { finish_census(); });
}

void Clerk::finish_census()
{
    deadline_.reset();
    boot::NodeState node = {node_name_, {}, inspect_()};
    for (const Slot& slot : slots_) {
        const auto answer = answers_.find(slot.rank);
        node.ranks.push_back(answer != answers_.end() ? answer->second
                                                      : boot::RankState{slot.rank, guess_activity(slot)});
        node.ranks.back().rank = slot.rank;
    }
    hub_.send(node);
}

} // namespace moor::agent
