#include "hub/hub.hpp"

#include "util/error.hpp"
#include "util/log.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// A rank's connection closes a moment before its parent has its wait status.
constexpr Duration wait_status_timeout = 1s;

// Agents report their late ranks at about the same time.
constexpr Duration late_rank_gather_time = 300ms;

// Ranks tend to exit together, and each broadcast goes to every node.
constexpr Duration exit_gather_time = 100ms;

} // namespace

Hub::Hub(os::EventLoop& loop, const rpc::HubContact& contact)
    : loop_(loop),
      agents_(loop, contact,
              {[this](Node& node) { on_agent_joined(node); },
               [this](Node& node, const rpc::Frame& frame) { receive(node, frame); },
               [this](Node& node) { on_agent_left(node); }}),
      spawn_manager_(
          loop, agents_,
          {[this](int status, const std::string& text) { end_for_spawned_job(status, text); },
           [this](const rpc::TaskEnded& task) { first_failure_ = first_failure_.value_or(task); }}),
      executor_(loop, agents_,
                {[this](const Timer&) { cancellation_.on_timer(Clock::now()); },
                 [this](const action::EndJob& job) { end(job.status, job.text, job.status_is_known); }})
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
    if (run_) {
        run_->pause_monitors(); // which report the faults that they were gathering
    }
    if (end_message_ != nullptr) {
        *end_message_ = text;
    } else if (!text.empty()) {
        report(text);
    }
    ending_ = {status, status_is_known,
               agents_.is_complete() && lost_node_ == nullptr && !agents_.has_disconnected_any()};
    on_ending_(*ending_);
    run_.reset();
    stop_awaiting_agents();
    late_report_timer_ = {};
    agents_.broadcast(rpc::EndJob{status});
}

void Hub::end_unless_cancelled(Cancellation::Failure failure)
{
    if (run_) {
        run_->pause_monitors();
    }
    executor_.handle([&] { cancellation_.on_failure(std::move(failure), Clock::now()); });
}

void Hub::end_for_spawned_job(int status, const std::string& text)
{
    const bool was_killed = status > 128 && status < 128 + NSIG;
    end_unless_cancelled({status, text, was_killed ? W_EXITCODE(0, status - 128) : W_EXITCODE(status, 0)});
}

void Hub::on_agent_joined(Node& node)
{
    cancellation_.on_agent_joined(static_cast<Rank>(node.hello.ranks.size()));
    if (agents_.is_complete()) {
        launch_watch_.reset();
    }
    if (ending_) {
        node.connection->send(rpc::EndJob{ending_->status});
    } else if (uses_pmix_) {
        node.connection->send(rpc::Kind::use_pmix);
    } else {
        begin_run_if_ready();
    }
}

void Hub::receive(Node& node, const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::log_record) {
        return step_log_.pass_on(frame.as<rpc::LogRecord>().line);
    }
    // Once the ranks use PMIx instead, only the ends of tasks matter: a task that never calls MPI_Init would
    // leave the others in PMIx's fence.
    if (ending_ || (uses_pmix_ && frame.kind != rpc::Kind::task_ended)) {
        return;
    }
    switch (frame.kind) {
    case rpc::Kind::request_run:
        return on_run_requested(node, frame.as<rpc::RequestRun>());
    case rpc::Kind::guest_value:
        guest_value_ = frame.as<rpc::GuestValue>();
        return begin_run_if_ready();
    case rpc::Kind::late_ranks:
        return on_late_ranks(frame.as<rpc::LateRanks>().ranks);
    case rpc::Kind::rank_died:
        return on_rank_died(frame.as<rpc::RankDied>().rank);
    case rpc::Kind::task_ended:
        return on_task_ended(frame.as<rpc::TaskEnded>());
    case rpc::Kind::signal:
        return cancellation_.on_agent_signal(node.hello.ranks.front(), frame.as<rpc::Signal>().number,
                                             Clock::now());
    case rpc::Kind::abort:
        if (!dead_rank_ && !cancellation_.is_pending()) { // otherwise the abort is a consequence
            const auto abort = frame.as<rpc::Abort>();
            end(abort.status, abort.text);
        }
        return;
    case rpc::Kind::enter_fence:
        return on_fence_entered(node);
    case rpc::Kind::idle:
        idle_nodes_.insert(&node);
        return node.connection->send(rpc::Kind::idle);
    case rpc::Kind::ranks_exited:
        return on_ranks_exited(frame.as<rpc::RanksExited>().ranks);
    case rpc::Kind::exited_rank_needed:
        return on_exited_rank_needed(frame.as<rpc::ExitedRankNeeded>().rank);
    case rpc::Kind::spawn_message:
        return spawn_manager_.receive(node.id, frame.as<rpc::SpawnMessage>());
    case rpc::Kind::rejoin:
        spawn_manager_.set_finalized(false);
        idle_nodes_.erase(&node);
        in_fence_.erase(&node);
        if (run_) {
            run_->resume_monitors();
        }
        return node.connection->send(rpc::Kind::rejoin);
    case rpc::Kind::goodbye:
        finished_nodes_.insert(&node);
        return;
    default:
        if (run_) {
            run_->receive(node.id, frame);
        }
    }
}

void Hub::on_agent_left(Node& node)
{
    // Slurm kills an agent as soon as its tasks have ended, perhaps before the agent has reported that.
    if (!ending_ && idle_nodes_.erase(&node) != 0 && !in_fence_.contains(&node)) {
        on_ranks_exited(node.hello.ranks);
        on_fence_entered(node);
    }
    if (!ending_ && !uses_pmix_ && !finished_nodes_.contains(&node)) {
        if (lost_node_ == nullptr || !in_fence_.contains(&node)) {
            lost_node_ = &node;
        }
        executor_.handle([&] { cancellation_.on_agent_lost(node.hello.ranks, Clock::now()); });
        end_if_needed_rank_is_gone();
    }
    if (!ending_ && run_) {
        spawn_manager_.on_agent_left(node.id);
    }
}

void Hub::on_fence_entered(const Node& node)
{
    if (run_ && in_fence_.insert(&node).second && in_fence_.size() == agents_.size()) {
        run_->pause_monitors();
        spawn_manager_.set_finalized(true);
        agents_.broadcast(rpc::Kind::fence_complete);
        begin_run_if_ready();
    }
}

void Hub::on_ranks_exited(const std::vector<Rank>& ranks)
{
    if (exited_.ranks.empty()) {
        exit_broadcast_timer_ =
            loop_.after(exit_gather_time, [this] { agents_.broadcast(std::exchange(exited_, {})); });
    }
    exited_.ranks.insert(exited_.ranks.end(), ranks.begin(), ranks.end());
}

void Hub::on_exited_rank_needed(Rank rank)
{
    const bool has_failed = first_failure_ && first_failure_->rank == rank;
    end_for(has_failed ? *first_failure_ : rpc::TaskEnded{rank, std::nullopt},
            "after MPI_Session_finalize while other ranks still wait for it");
}

void Hub::on_run_requested(const Node& node, const rpc::RequestRun& request)
{
    if (request.run == run_request_.run && request.is_guest != run_request_.is_guest) {
        fail("the ranks have loaded different releases of Moor, as seen on {}\n"
             "  try: the same libmpi for all ranks",
             node.hello.node_name);
    }
    if (request.run <= run_request_.run) {
        return;
    }
    run_request_ = request;
    run_requested_at_ = Clock::now();
    await_agents(node.hello);
    begin_run_if_ready();
}

// A node's prolog can take minutes, so late ranks are named and waited for. Guests need rank 0 too.
void Hub::await_agents(const rpc::Hello& hello)
{
    if (run_request_.late_after > 0s) {
        join_deadline_ = loop_.after(run_request_.late_after, [this] {
            if (!agents_.is_complete()) {
                on_late_ranks(agents_.missing_ranks());
            } else if (run_request_.is_guest && guest_value_.run != run_request_.run) {
                on_late_ranks({0});
            }
        });
    }
    if (hello.can_use_pmix && !agents_.is_complete()) {
        launch_watch_.emplace(loop_, sstat_, hello, [this] {
            uses_pmix_ = true;
            agents_.broadcast(rpc::Kind::use_pmix);
            stop_awaiting_agents();
        });
    }
}

void Hub::stop_awaiting_agents()
{
    join_deadline_ = {};
    launch_watch_.reset();
}

void Hub::begin_run_if_ready()
{
    end_if_needed_rank_is_gone();
    // A rank that has only used sessions can go on to its next program while others are still in this one.
    const bool is_run_over = !run_ || in_fence_.size() == agents_.size();
    if (run_request_.run == run_number_ || !is_run_over || !agents_.is_complete() || dead_rank_ ||
        cancellation_.is_pending() || ending_ ||
        (run_request_.is_guest && guest_value_.run != run_request_.run)) {
        return;
    }
    run_number_ = run_request_.run;
    if (run_request_.is_guest) { // they have a hub of their own for the rest
        run_.reset();
        agents_.broadcast(guest_value_);
        return;
    }
    in_fence_.clear();
    idle_nodes_.clear();
    exited_ = {};
    exit_broadcast_timer_ = {};
    spawn_manager_.set_finalized(false);
    run_.emplace(loop_, agents_, step_log_, Clock::now() - run_requested_at_,
                 [this](const rpc::Hang& hang) { spawn_manager_.on_hang(hang); });
    const auto nodes = static_cast<std::uint32_t>(agents_.size());
    for (std::uint32_t index = 0; index < nodes; index++) {
        agents_.send(NodeId{index}, rpc::BeginRun{run_request_, NodeId{index}, nodes, agents_.placement()});
    }
}

void Hub::on_late_ranks(const std::vector<Rank>& ranks)
{
    if (late_ranks_.empty()) {
        late_report_timer_ = loop_.after(late_rank_gather_time, [this] {
            std::sort(late_ranks_.begin(), late_ranks_.end());
            report(fmt::format("still waiting for {} to call MPI_Init, {:.0f} s after the first rank did",
                               agents_.describe(std::exchange(late_ranks_, {})),
                               seconds(run_request_.late_after)));
        });
    }
    late_ranks_.insert(late_ranks_.end(), ranks.begin(), ranks.end());
}

void Hub::on_rank_died(Rank rank)
{
    executor_.handle([&] { cancellation_.on_rank_died(rank, std::nullopt, Clock::now()); });
    if (!dead_rank_) {
        dead_rank_ = rank;
        if (run_) {
            run_->pause_monitors(); // the errors that its peers now get are not the network's fault
        }
        status_deadline_ = loop_.after(wait_status_timeout, [this, rank] {
            end_for({rank, std::nullopt}, "without calling MPI_Finalize");
        });
    }
}

void Hub::on_task_ended(const rpc::TaskEnded& task)
{
    if (task.wait_status.value_or(0) != 0) {
        executor_.handle([&] { cancellation_.on_rank_died(task.rank, task.wait_status, Clock::now()); });
    }
    if (!first_failure_ && task.wait_status.value_or(0) != 0) {
        first_failure_ = task;
    }
    if (!earliest_ended_task_ || task.last_run < earliest_ended_task_->last_run) {
        earliest_ended_task_ = task;
    }
    if (task.rank == dead_rank_) {
        const bool exited = WIFEXITED(task.wait_status.value_or(0));
        end_for(task, exited ? "without calling MPI_Finalize" : "");
    }
    end_if_needed_rank_is_gone();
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

// A step need not run MPI at all. So an ended task or a lost agent matters only once a rank requests a run.
void Hub::end_if_needed_rank_is_gone()
{
    if (dead_rank_) {
        return;
    }
    if (earliest_ended_task_ && earliest_ended_task_->last_run < run_request_.run) {
        end_for(*earliest_ended_task_,
                earliest_ended_task_->last_run == 0
                    ? "without calling MPI_Init"
                    : fmt::format("without starting MPI program number {} as other ranks did",
                                  earliest_ended_task_->last_run + 1));
    } else if (lost_node_ != nullptr && run_request_.run > 0 &&
               (run_request_.run > run_number_ || (run_ && !in_fence_.contains(lost_node_)))) {
        end_unless_cancelled(
            {1, fmt::format("the job has lost its agent for {}, and has been ended\n"
                            "  likely cause: the job was cancelled, the node has failed, or the agent was "
                            "killed for lack of memory",
                            agents_.describe(lost_node_->hello.ranks))});
    }
}

} // namespace moor::hub
