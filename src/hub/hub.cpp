#include "hub/hub.hpp"

#include "util/error.hpp"
#include "util/log.hpp"

#include <sys/wait.h>

#include <csignal>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// Longer than an agent tries to reach the hub, for a job of any size that Slurm starts at once.
constexpr Duration time_to_meet = 4s;
constexpr Duration time_to_meet_per_rank = 20us;

// A rank's connection closes a moment before its parent can tell how it ended.
constexpr Duration time_for_status = 1s;

// Agents report their late ranks at about the same time.
constexpr Duration time_for_late_lists = 300ms;

// Ranks tend to exit together, and each broadcast goes to every node.
constexpr Duration time_to_gather_exits = 100ms;

} // namespace

Hub::Hub(os::EventLoop& loop, const rpc::HubContact& invitation)
    : loop_(loop),
      agents_(loop, invitation,
              {[this](Node& node) { greet(node); },
               [this](Node& node, const rpc::Frame& frame) { receive(node, frame); },
               [this](Node& node) { part_with(node); }}),
      spawn_manager_(loop, agents_,
                     {[this](int status, const std::string& text) { end_for_spawned_job(status, text); },
                      [this](const rpc::TaskEnded& task) { first_failure_ = first_failure_.value_or(task); }})
{
}

void Hub::serve()
{
    try {
        loop_.run_once();
    } catch (const std::exception& error) {
        end(1, error.what());
    }
}

void Hub::end(int status, const std::string& text, bool status_is_known)
{
    if (ending_) {
        return;
    }
    if (end_message_ != nullptr) {
        *end_message_ = text;
    } else if (!text.empty()) {
        report(text);
    }
    ending_ = {status, status_is_known,
               agents_.is_complete() && lost_ == nullptr && !agents_.has_abandoned_any()};
    on_ending_(*ending_);
    wireup_.reset();
    meeting_deadline_ = {};
    late_report_ = {};
    agents_.broadcast(rpc::EndJob{status});
}

void Hub::end_unless_cancelled(Cancellation::Failure failure)
{
    if (wireup_) {
        wireup_->adjourn();
    }
    cancellation_.report(std::move(failure));
}

void Hub::end_for_spawned_job(int status, const std::string& text)
{
    const bool was_killed = status > 128 && status < 128 + NSIG;
    end_unless_cancelled({status, text, was_killed ? W_EXITCODE(0, status - 128) : W_EXITCODE(status, 0)});
}

void Hub::greet(Node& node)
{
    cancellation_.note_node(static_cast<Rank>(node.hello.ranks.size()));
    if (ending_) {
        node.line->send(rpc::EndJob{ending_->status});
    } else if (regrouped_) {
        node.line->send(rpc::Kind::use_pmix);
    } else {
        begin_if_ready();
    }
}

void Hub::receive(Node& node, const rpc::Frame& frame)
{
    // After a regroup, a task that never came would still leave the others in PMIx's fence.
    if (ending_ || (regrouped_ && frame.kind != rpc::Kind::task_ended)) {
        return;
    }
    switch (frame.kind) {
    case rpc::Kind::request_run:
        return wake(node, frame.as<rpc::RequestRun>());
    case rpc::Kind::late_ranks:
        return note_late(frame.as<rpc::LateRanks>().ranks);
    case rpc::Kind::rank_died:
        return note_vanished(frame.as<rpc::RankDied>().rank);
    case rpc::Kind::task_ended:
        return note_task_end(frame.as<rpc::TaskEnded>());
    case rpc::Kind::signal:
        return cancellation_.note_agent_signal(node.hello.ranks.front(), frame.as<rpc::Signal>().number);
    case rpc::Kind::abort:
        if (!vanished_ && !cancellation_.is_pending()) { // otherwise it is only an echo of that
            const auto abort = frame.as<rpc::Abort>();
            end(abort.status, abort.text);
        }
        return;
    case rpc::Kind::enter_fence:
        return note_leaver(node);
    case rpc::Kind::idle:
        idlers_.insert(&node);
        return node.line->send(rpc::Kind::idle);
    case rpc::Kind::ranks_exited:
        return note_exited(frame.as<rpc::RanksExited>().ranks);
    case rpc::Kind::exited_rank_needed:
        return note_awaited(frame.as<rpc::ExitedRankNeeded>().rank);
    case rpc::Kind::spawn_message:
        return spawn_manager_.receive(node.id, frame.as<rpc::SpawnMessage>());
    case rpc::Kind::rejoin:
        spawn_manager_.set_finalized(false);
        idlers_.erase(&node);
        leavers_.erase(&node);
        if (wireup_) {
            wireup_->resume();
        }
        return node.line->send(rpc::Kind::rejoin);
    case rpc::Kind::goodbye:
        finished_.insert(&node);
        return;
    default:
        if (wireup_) {
            wireup_->receive(node.id, frame);
        }
    }
}

void Hub::part_with(Node& node)
{
    // Slurm kills an agent as soon as its tasks have ended, perhaps before it has said so.
    if (!ending_ && idlers_.erase(&node) != 0 && !leavers_.contains(&node)) {
        note_exited(node.hello.ranks);
        note_leaver(node);
    }
    if (!ending_ && !regrouped_ && !finished_.contains(&node)) {
        if (lost_ == nullptr || !leavers_.contains(&node)) {
            lost_ = &node;
        }
        cancellation_.note_lost_agent(node.hello.ranks);
        end_if_anyone_is_gone();
    }
    if (!ending_ && wireup_) {
        spawn_manager_.part_with(node.id);
    }
}

void Hub::note_leaver(const Node& node)
{
    if (wireup_ && leavers_.insert(&node).second && leavers_.size() == agents_.size()) {
        wireup_->adjourn();
        spawn_manager_.set_finalized(true);
        agents_.broadcast(rpc::Kind::fence_complete);
        begin_if_ready();
    }
}

void Hub::note_exited(const std::vector<Rank>& ranks)
{
    if (exited_.ranks.empty()) {
        exited_news_ =
            loop_.after(time_to_gather_exits, [this] { agents_.broadcast(std::exchange(exited_, {})); });
    }
    exited_.ranks.insert(exited_.ranks.end(), ranks.begin(), ranks.end());
}

void Hub::note_awaited(Rank rank)
{
    const bool has_failed = first_failure_ && first_failure_->rank == rank;
    end_for(has_failed ? *first_failure_ : rpc::TaskEnded{rank, std::nullopt},
            "after MPI_Session_finalize while other ranks still wait for it");
}

void Hub::wake(const Node& node, const rpc::RequestRun& wake)
{
    if (wake.run <= wanted_.run) {
        return;
    }
    wanted_ = wake;
    wanted_at_ = Clock::now();
    if (agents_.is_complete()) {
        meeting_deadline_ = {};
    } else if (node.hello.can_use_pmix) {
        meeting_deadline_ = loop_.after(time_to_meet + node.hello.size * time_to_meet_per_rank, [this] {
            regrouped_ = true;
            agents_.broadcast(rpc::Kind::use_pmix);
        });
    } else if (wake.late_after > 0s) { // a node's prolog can take minutes
        meeting_deadline_ = loop_.after(wake.late_after, [this] { note_late(agents_.missing_ranks()); });
    }
    begin_if_ready();
}

void Hub::begin_if_ready()
{
    end_if_anyone_is_gone();
    // A rank that has only used sessions can go on to its next program while others are still in this one.
    const bool is_run_over = run_ == 0 || leavers_.size() == agents_.size();
    if (wanted_.run == run_ || !is_run_over || !agents_.is_complete() || vanished_ ||
        cancellation_.is_pending() || ending_) {
        return;
    }
    run_ = wanted_.run;
    meeting_deadline_ = {};
    leavers_.clear();
    idlers_.clear();
    exited_ = {};
    exited_news_ = {};
    spawn_manager_.set_finalized(false);
    wireup_.emplace(loop_, agents_, Clock::now() - wanted_at_);
    wireup_->census().listen([this](const rpc::Hang& standstill) { spawn_manager_.note(standstill); });
    const auto nodes = static_cast<std::uint32_t>(agents_.size());
    for (std::uint32_t index = 0; index < nodes; index++) {
        agents_.send(NodeId{index}, rpc::BeginRun{wanted_, NodeId{index}, nodes, agents_.placement()});
    }
}

void Hub::note_late(const std::vector<Rank>& ranks)
{
    if (late_.empty()) {
        late_report_ = loop_.after(time_for_late_lists, [this] {
            std::sort(late_.begin(), late_.end());
            report(fmt::format("still waiting for {} to call MPI_Init, {:.0f} s after the first rank did",
                               agents_.describe(std::exchange(late_, {})), seconds(wanted_.late_after)));
        });
    }
    late_.insert(late_.end(), ranks.begin(), ranks.end());
}

void Hub::note_vanished(Rank rank)
{
    cancellation_.note_death(rank, std::nullopt);
    if (!vanished_) {
        vanished_ = rank;
        if (wireup_) {
            wireup_->adjourn(); // its peers' errors are no fault of the network
        }
        status_deadline_ = loop_.after(time_for_status, [this, rank] {
            end_for({rank, std::nullopt}, "without calling MPI_Finalize");
        });
    }
}

void Hub::note_task_end(const rpc::TaskEnded& task)
{
    if (task.wait_status.value_or(0) != 0) {
        cancellation_.note_death(task.rank, task.wait_status);
    }
    if (!first_failure_ && task.wait_status.value_or(0) != 0) {
        first_failure_ = task;
    }
    if (!quitter_ || task.last_run < quitter_->last_run) {
        quitter_ = task;
    }
    if (task.rank == vanished_) {
        const bool exited = WIFEXITED(task.wait_status.value_or(0));
        end_for(task, exited ? "without calling MPI_Finalize" : "");
    }
    end_if_anyone_is_gone();
}

void Hub::end_for(const rpc::TaskEnded& task, std::string_view circumstance)
{
    const int status = os::exit_status_of(task.wait_status.value_or(0));
    end_unless_cancelled(
        {status != 0 ? status : 1,
         fmt::format("{} {}{}{}, so the job has been ended", agents_.describe({task.rank}),
                     task.wait_status ? os::describe_wait_status(*task.wait_status) : "ended",
                     circumstance.empty() ? "" : " ", circumstance),
         task.wait_status, task.wait_status.has_value()});
}

// A task may end, and an agent be lost, in a step that is not MPI at all. It matters once a rank needs them.
void Hub::end_if_anyone_is_gone()
{
    if (vanished_) {
        return;
    }
    if (quitter_ && quitter_->last_run < wanted_.run) {
        end_for(*quitter_, quitter_->last_run == 0
                               ? "without calling MPI_Init"
                               : fmt::format("without starting MPI program number {} as other ranks did",
                                             quitter_->last_run + 1));
    } else if (lost_ != nullptr && wanted_.run > 0 && (wanted_.run > run_ || !leavers_.contains(lost_))) {
        end_unless_cancelled(
            {1, fmt::format("the job has lost its agent for {}, and has been ended\n"
                            "  likely cause: the job was cancelled, the node has failed, or the agent was "
                            "killed for lack of memory",
                            agents_.describe(lost_->hello.ranks))});
    }
}

} // namespace moor::hub
