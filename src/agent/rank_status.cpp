#include "agent/rank_status.hpp"

#include "os/kernel_file.hpp"
#include "slurm/allocation.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

using rpc::Activity;
using rpc::Kind;

// A rank that waits looks for questions about three times a second.
constexpr auto time_for_ranks = std::chrono::milliseconds(1500);

bool is_stopped(const rpc::AsyncConnection& line)
{
    ucred peer = {};
    socklen_t size = sizeof peer;
    getsockopt(line.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    const std::string status = os::read_kernel_file(fmt::format("/proc/{}/stat", peer.pid));
    const std::string after_name = status.substr(status.rfind(')') + 1);
    return after_name.starts_with(" T") || after_name.starts_with(" t");
}

} // namespace

RankStatusCollector::RankStatusCollector(os::EventLoop& loop, rpc::HubConnection& hub, LocalRanks& slots,
                                         const rpc::AgentConfig& brief, int run, Inspection inspect)
    : loop_(loop),
      hub_(hub),
      slots_(slots),
      node_name_(brief.node_name),
      run_(run),
      inspect_(std::move(inspect)),
      stalls_(slots.size())
{
    const auto slurm = slurm::Allocation::from(brief.environment);
    if (!slurm.job.empty() && brief.ranks.front() == 0) {
        const std::string step = slurm.step ? slurm.step->id : "";
        desk_.emplace(loop, rpc::StatusServer::step_label(slurm.job, step),
                      [this] { hub_.send(Kind::job_status); });
    }
}

void RankStatusCollector::hear_hub(const rpc::Frame& frame)
{
    if (frame.kind == Kind::query_rank_states) {
        begin_census();
    } else if (frame.kind == Kind::job_status && desk_) {
        desk_->reply(frame.as<rpc::JobStatus>());
    } else if (frame.kind == Kind::network_failed) {
        const rpc::Packet news = frame.as<rpc::NetworkFailed>();
        for (LocalRank& slot : slots_) {
            if (is_member(slot)) {
                slot.send(news);
            }
        }
    }
}

void RankStatusCollector::hear_rank(const LocalRank& slot, const rpc::Frame& frame)
{
    if (frame.kind == Kind::link_fault) {
        hub_.send(frame.as<rpc::LinkFault>());
    } else if (frame.kind == Kind::errors_return) {
        if (lenient_.insert(slot.rank).second && lenient_.size() == slots_.size()) {
            hub_.send(Kind::errors_return);
        }
    } else if (frame.kind == Kind::stalled) {
        if (const auto all = stalls_.add(slot.rank, frame.as<rpc::Stalled>())) {
            hub_.send(*all);
        }
    } else if (frame.kind == Kind::rank_state) {
        asked_.erase(slot.rank);
        answers_[slot.rank] = frame.as<rpc::RankState>();
        if (asked_.empty() && deadline_) {
            finish_census();
        }
    }
}

bool RankStatusCollector::is_member(const LocalRank& slot) const
{
    return slot.line && slot.run == run_ &&
           (slot.state == LocalRank::State::active || slot.state == LocalRank::State::leaving);
}

Activity RankStatusCollector::guess_activity(const LocalRank& slot) const
{
    if (!is_member(slot)) {
        return slot.run < run_ ? Activity::absent : Activity::finished;
    }
    return is_stopped(*slot.line) ? Activity::stopped : Activity::running;
}

void RankStatusCollector::begin_census()
{
    answers_.clear();
    for (LocalRank& slot : slots_) {
        if (is_member(slot) && asked_.insert(slot.rank).second) {
            slot.send(Kind::query_rank_states);
        }
    }
    deadline_ = loop_.after(time_for_ranks, [this] { finish_census(); });
}

void RankStatusCollector::finish_census()
{
    deadline_.reset();
    rpc::NodeState node = {node_name_, {}, inspect_()};
    for (const LocalRank& slot : slots_) {
        const auto answer = answers_.find(slot.rank);
        node.ranks.push_back(answer != answers_.end() ? answer->second
                                                      : rpc::RankState{slot.rank, guess_activity(slot)});
        node.ranks.back().rank = slot.rank;
    }
    hub_.send(node);
}

} // namespace moor::agent
