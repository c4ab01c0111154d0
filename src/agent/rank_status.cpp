#include "agent/rank_status.hpp"

#include "os/process.hpp"
#include "os/unix_socket.hpp"
#include "slurm/step_identity.hpp"

namespace moor::agent {
namespace {

using rpc::Activity;
using rpc::Kind;

// A rank that is blocked in MPI polls for queries about three times a second.
constexpr auto rank_reply_timeout = std::chrono::milliseconds(1500);

} // namespace

RankStatusCollector::RankStatusCollector(os::EventLoop& loop, rpc::HubConnection& hub, LocalRanks& ranks,
                                         const rpc::AgentConfig& config, int run, NicReporter report_nics)
    : loop_(loop),
      hub_(hub),
      ranks_(ranks),
      node_name_(config.node_name),
      run_(run),
      report_nics_(std::move(report_nics)),
      stalls_(ranks.size())
{
    const auto identity = slurm::StepIdentity::from(config.environment);
    if (!identity.job.empty() && config.ranks.front() == 0) {
        status_server_.emplace(loop, rpc::StatusServer::step_label(identity.job, identity.step),
                               [this] { hub_.send(Kind::job_status); });
    }
}

void RankStatusCollector::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == Kind::query_rank_states) {
        begin_query();
    } else if (frame.kind == Kind::job_status && status_server_) {
        status_server_->reply(frame.as<rpc::JobStatus>());
    } else if (frame.kind == Kind::network_failed) {
        const rpc::Packet packet = frame.as<rpc::NetworkFailed>();
        for (LocalRank& local : ranks_) {
            if (is_in_run(local)) {
                local.send(packet);
            }
        }
    }
}

void RankStatusCollector::on_rank_message(const LocalRank& local, const rpc::Frame& frame)
{
    if (frame.kind == Kind::link_fault) {
        hub_.send(frame.as<rpc::LinkFault>());
    } else if (frame.kind == Kind::errors_return) {
        if (ranks_with_errors_return_.insert(local.rank).second &&
            ranks_with_errors_return_.size() == ranks_.size()) {
            hub_.send(Kind::errors_return);
        }
    } else if (frame.kind == Kind::stalled) {
        if (const auto all = stalls_.add(local.rank, frame.as<rpc::Stalled>())) {
            hub_.send(*all);
        }
    } else if (frame.kind == Kind::rank_state) {
        queried_.erase(local.rank);
        replies_[local.rank] = frame.as<rpc::RankState>();
        if (queried_.empty() && deadline_) {
            finish_query();
        }
    }
}

bool RankStatusCollector::is_in_run(const LocalRank& local) const
{
    return local.connection && local.run == run_ &&
           (local.state == LocalRank::State::active || local.state == LocalRank::State::leaving);
}

Activity RankStatusCollector::guess_activity(const LocalRank& local) const
{
    if (!is_in_run(local)) {
        return local.run < run_ ? Activity::absent : Activity::finished;
    }
    return os::is_stopped(os::peer_pid(local.connection->descriptor())) ? Activity::stopped
                                                                        : Activity::running;
}

void RankStatusCollector::begin_query()
{
    replies_.clear();
    for (LocalRank& local : ranks_) {
        if (is_in_run(local) && queried_.insert(local.rank).second) {
            local.send(Kind::query_rank_states);
        }
    }
    deadline_ = loop_.after(rank_reply_timeout, [this] { finish_query(); });
}

void RankStatusCollector::finish_query()
{
    deadline_.reset();
    rpc::NodeState node = {node_name_, {}, report_nics_()};
    for (const LocalRank& local : ranks_) {
        const auto reply = replies_.find(local.rank);
        node.ranks.push_back(reply != replies_.end() ? reply->second
                                                     : rpc::RankState{local.rank, guess_activity(local)});
        node.ranks.back().rank = local.rank;
    }
    hub_.send(node);
}

} // namespace moor::agent
