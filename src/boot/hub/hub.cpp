#include "boot/hub/hub.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

#include <sys/wait.h>

#include <csignal>

namespace moor::boot {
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

Hub::Hub(Loop& loop, const Invitation& invitation)
    : loop_(loop),
      roster_(loop, invitation,
              {[this](Node& node) { greet(node); },
               [this](Node& node, const Frame& frame) { receive(node, frame); },
               [this](Node& node) { part_with(node); }}),
      family_(loop, roster_,
              {[this](int status, const std::string& text) { end_for_spawned_job(status, text); },
               [this](const TaskEnded& task) { first_failure_ = first_failure_.value_or(task); }})
{
}

void Hub::serve()
{
    try {
        loop_.turn();
    } catch (const std::exception& error) {
        end(1, error.what());
    }
}

void Hub::end(int status, const std::string& text, bool status_is_known)
{
    if (ending_) {
        return;
    }
    if (last_words_ != nullptr) {
        *last_words_ = text;
    } else if (!text.empty()) {
        report(text);
    }
    ending_ = {status, status_is_known,
               roster_.is_complete() && lost_ == nullptr && !roster_.has_abandoned_any()};
    on_ending_(*ending_);
    selection_.reset();
    meeting_deadline_ = {};
    late_report_ = {};
    roster_.broadcast(End{status});
}

void Hub::end_unless_cancelled(Cancellation::Failure failure)
{
    if (selection_) {
        selection_->adjourn();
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
        node.line->send(End{ending_->status});
    } else if (regrouped_) {
        node.line->send(Kind::regroup);
    } else {
        begin_if_ready();
    }
}

void Hub::receive(Node& node, const Frame& frame)
{
    // After a regroup, a task that never came would still leave the others in PMIx's fence.
    if (ending_ || (regrouped_ && frame.kind != Kind::task_ended)) {
        return;
    }
    switch (frame.kind) {
    case Kind::wake:
        return wake(node, frame.as<Wake>());
    case Kind::late:
        return note_late(frame.as<Late>().ranks);
    case Kind::vanished:
        return note_vanished(frame.as<Vanished>().rank);
    case Kind::task_ended:
        return note_task_end(frame.as<TaskEnded>());
    case Kind::signal:
        return cancellation_.note_agent_signal(node.hello.ranks.front(), frame.as<Signal>().number);
    case Kind::abort:
        if (!vanished_ && !cancellation_.is_pending()) { // otherwise it is only an echo of that
            const auto abort = frame.as<Abort>();
            end(abort.status, abort.text);
        }
        return;
    case Kind::leave:
        return note_leaver(node);
    case Kind::idle:
        idlers_.insert(&node);
        return node.line->send(Kind::idle);
    case Kind::exited:
        return note_exited(frame.as<Exited>().ranks);
    case Kind::awaited:
        return note_awaited(frame.as<Awaited>().rank);
    case Kind::post:
        return family_.receive(node.id, frame.as<Post>());
    case Kind::rejoin:
        family_.set_finalized(false);
        idlers_.erase(&node);
        leavers_.erase(&node);
        if (selection_) {
            selection_->resume();
        }
        return node.line->send(Kind::rejoin);
    case Kind::goodbye:
        finished_.insert(&node);
        return;
    default:
        if (selection_) {
            selection_->receive(node.id, frame);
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
    if (!ending_ && selection_) {
        family_.part_with(node.id);
    }
}

void Hub::note_leaver(const Node& node)
{
    if (selection_ && leavers_.insert(&node).second && leavers_.size() == roster_.size()) {
        selection_->adjourn();
        family_.set_finalized(true);
        roster_.broadcast(Kind::release);
        begin_if_ready();
    }
}

void Hub::note_exited(const std::vector<Rank>& ranks)
{
    if (exited_.ranks.empty()) {
        exited_news_ =
            loop_.after(time_to_gather_exits, [this] { roster_.broadcast(std::exchange(exited_, {})); });
    }
    exited_.ranks.insert(exited_.ranks.end(), ranks.begin(), ranks.end());
}

void Hub::note_awaited(Rank rank)
{
    const bool has_failed = first_failure_ && first_failure_->rank == rank;
    end_for(has_failed ? *first_failure_ : TaskEnded{rank, std::nullopt},
            "after MPI_Session_finalize while other ranks still wait for it");
}

void Hub::wake(const Node& node, const Wake& wake)
{
    if (wake.run <= wanted_.run) {
        return;
    }
    wanted_ = wake;
    wanted_at_ = Clock::now();
    if (roster_.is_complete()) {
        meeting_deadline_ = {};
    } else if (node.hello.can_regroup) {
        meeting_deadline_ = loop_.after(time_to_meet + node.hello.size * time_to_meet_per_rank, [this] {
            regrouped_ = true;
            roster_.broadcast(Kind::regroup);
        });
    } else if (wake.late_after > 0s) { // a node's prolog can take minutes
        meeting_deadline_ = loop_.after(wake.late_after, [this] { note_late(roster_.missing_ranks()); });
    }
    begin_if_ready();
}

void Hub::begin_if_ready()
{
    end_if_anyone_is_gone();
    // A rank that has only used sessions can go on to its next program while others are still in this one.
    const bool is_run_over = run_ == 0 || leavers_.size() == roster_.size();
    if (wanted_.run == run_ || !is_run_over || !roster_.is_complete() || vanished_ ||
        cancellation_.is_pending() || ending_) {
        return;
    }
    run_ = wanted_.run;
    meeting_deadline_ = {};
    leavers_.clear();
    idlers_.clear();
    exited_ = {};
    exited_news_ = {};
    family_.set_finalized(false);
    selection_.emplace(loop_, roster_, Clock::now() - wanted_at_);
    selection_->census().listen([this](const Standstill& standstill) { family_.note(standstill); });
    const auto nodes = static_cast<std::uint32_t>(roster_.size());
    for (std::uint32_t index = 0; index < nodes; index++) {
        roster_.send(NodeId{index}, Begin{wanted_, NodeId{index}, nodes, roster_.placement()});
    }
}

void Hub::note_late(const std::vector<Rank>& ranks)
{
    if (late_.empty()) {
        late_report_ = loop_.after(time_for_late_lists, [this] {
            std::sort(late_.begin(), late_.end());
            report(fmt::format("still waiting for {} to call MPI_Init, {:.0f} s after the first rank did",
                               roster_.describe(std::exchange(late_, {})), seconds(wanted_.late_after)));
        });
    }
    late_.insert(late_.end(), ranks.begin(), ranks.end());
}

void Hub::note_vanished(Rank rank)
{
    cancellation_.note_death(rank, std::nullopt);
    if (!vanished_) {
        vanished_ = rank;
        if (selection_) {
            selection_->adjourn(); // its peers' errors are no fault of the network
        }
        status_deadline_ = loop_.after(time_for_status, [this, rank] {
            end_for({rank, std::nullopt}, "without calling MPI_Finalize");
        });
    }
}

void Hub::note_task_end(const TaskEnded& task)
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

void Hub::end_for(const TaskEnded& task, std::string_view circumstance)
{
    const int status = exit_status_of(task.wait_status.value_or(0));
    end_unless_cancelled({status != 0 ? status : 1,
                          fmt::format("{} {}{}{}, so the job has been ended", roster_.describe({task.rank}),
                                      task.wait_status ? describe_ending(*task.wait_status) : "ended",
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
                            roster_.describe(lost_->hello.ranks))});
    }
}

} // namespace moor::boot
