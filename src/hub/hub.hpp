// The hub is the one process that sees a whole step. It begins each run, holds the fence in MPI_Finalize, and
// decides when the job has failed. Only the hub prints for the job, so that every message appears once.
#pragma once

#include "hub/action_executor.hpp"
#include "hub/agent_table.hpp"
#include "hub/cancellation.hpp"
#include "hub/launch_watch.hpp"
#include "hub/run.hpp"
#include "hub/spawn_manager.hpp"

#include <functional>
#include <optional>
#include <set>

namespace moor::hub {

class Hub {
public:
    // How the hub ended the job.
    struct Ending {
        int status = 1;
        bool status_is_known = true; // if not, the launcher may have the real status
        bool reached_all = true;     // if not, the launcher must end the ranks that have no agent
    };

    Hub(os::EventLoop& loop, const rpc::HubContact& contact);
    Hub(const Hub&) = delete;

    void listen(os::Descriptor socket) { agents_.listen(std::move(socket)); }

    // For a hub that srun has started. See LaunchWatch.
    void set_sstat(std::string path) { sstat_ = std::move(path); }

    // Runs the event loop once. An exception in it ends the job.
    void serve();

    void signal_tasks(int number) { agents_.broadcast(rpc::Signal{number}); }
    void end(int status, const std::string& text, bool status_is_known = true);

    // Like `end`, for a dead rank or a lost agent. If the whole job turns out to have been cancelled, the
    // message says that instead.
    void end_unless_cancelled(Cancellation::Failure failure);
    Cancellation& cancellation() { return cancellation_; }

    // The action runs before EndJob is sent to any agent.
    void on_ending(std::function<void(const Ending&)> action) { on_ending_ = std::move(action); }

    // Stores the message of `end` in `text` instead of printing it.
    void capture_end_message(std::string& text) { end_message_ = &text; }

    StepLog& step_log() { return step_log_; }
    SpawnManager& spawn_manager() { return spawn_manager_; }
    bool has_agents() const { return agents_.has_agents(); }
    bool has_several_ranks() const { return agents_.is_complete() && agents_.placement().size() > 1; }
    bool has_been_asked_for_run() const { return run_request_.run > 0; }
    bool have_all_agents_joined() const { return agents_.is_complete(); }
    const std::optional<Ending>& ending() const { return ending_; }

    // The first task to end with a status other than 0.
    const std::optional<rpc::TaskEnded>& first_failure() const { return first_failure_; }

private:
    using Node = AgentTable::Node;

    void on_agent_joined(Node& node);
    void receive(Node& node, const rpc::Frame& frame);
    void on_agent_left(Node& node);
    void on_fence_entered(const Node& node);
    void on_ranks_exited(const std::vector<Rank>& ranks);
    void on_exited_rank_needed(Rank rank);

    void on_run_requested(const Node& node, const rpc::RequestRun& request);
    void await_agents(const rpc::Hello& hello);
    void stop_awaiting_agents();
    void begin_run_if_ready();
    void on_late_ranks(const std::vector<Rank>& ranks);

    void on_rank_died(Rank rank);
    void on_task_ended(const rpc::TaskEnded& task);
    void end_for(const rpc::TaskEnded& task, std::string_view circumstance);
    void end_for_spawned_job(int status, const std::string& text);
    void end_if_needed_rank_is_gone();

    os::EventLoop& loop_;
    AgentTable agents_;
    SpawnManager spawn_manager_;
    ActionExecutor executor_; // for the Cancellation; each Run has its own
    Cancellation cancellation_{executor_.actions()};
    std::string* end_message_ = nullptr;
    bool uses_pmix_ = false; // not every agent reached the hub, so the ranks meet through PMIx

    int run_number_ = 0;
    rpc::RequestRun run_request_; // for the highest run number so far
    Instant run_requested_at_;
    StepLog step_log_;
    std::optional<Run> run_;
    std::set<const Node*> in_fence_;   // of the current run's MPI_Finalize
    std::set<const Node*> idle_nodes_; // whose ranks may all exit at any moment
    rpc::RanksExited exited_;          // and not yet broadcast
    os::EventLoop::Registration exit_broadcast_timer_;
    os::EventLoop::Registration join_deadline_;
    std::string sstat_;
    std::optional<LaunchWatch> launch_watch_;
    rpc::GuestValue guest_value_;

    std::vector<Rank> late_ranks_;
    os::EventLoop::Registration late_report_timer_;

    std::set<const Node*> finished_nodes_; // whose agents have said goodbye, and may exit
    const Node* lost_node_ = nullptr;
    std::optional<Rank> dead_rank_; // the first to die within MPI
    os::EventLoop::Registration status_deadline_;
    std::optional<rpc::TaskEnded> earliest_ended_task_; // the ended task that joined the fewest runs
    std::optional<rpc::TaskEnded> first_failure_;
    std::optional<Ending> ending_;
    std::function<void(const Ending&)> on_ending_ = [](const Ending&) {};
};

} // namespace moor::hub
