// Follows a node's tasks from their start to their exit, whether or not they use MPI.
//
//     TaskParent              a task is known by      its exit is seen by
//     agent                   TaskLauncher's fork     SIGCHLD
//     slurm_with_reports      RegisterTask            an ExitReport from slurmstepd
//     slurm_without_reports   RegisterTask            its pidfd, which gives no status
//     other_launcher          nothing: the agent sees only the MPI processes
#pragma once

#include "agent/children.hpp"
#include "agent/foreign_mpi.hpp"
#include "agent/local_listener.hpp"
#include "agent/local_ranks.hpp"
#include "agent/nic_assigner.hpp"
#include "agent/task_launcher.hpp"
#include "rpc/hub_connection.hpp"

#include <functional>
#include <limits>
#include <optional>

namespace moor::agent {

class TaskTracker {
public:
    // `on_exited` is called once for each task, before its exit is reported to the hub.
    TaskTracker(os::EventLoop& loop, Children& children, const rpc::AgentConfig& config,
                rpc::HubConnection& hub, LocalRanks& ranks, ForeignMpiListener& foreign_mpi,
                std::function<void(LocalRank&)> on_exited);
    TaskTracker(const TaskTracker&) = delete;

    // Starts the node's tasks as the agent's children.
    void launch();
    bool has_launched() const { return launcher_.has_value(); }

    // For a task that Slurm is about to exec. The reply gives its NIC and its CPUs.
    void register_task(LocalRank& local, LocalListener::Client client, const rpc::RegisterTask& request);

    bool have_all_exited() const { return exited_ >= ranks_.size(); }
    bool has_failure() const { return has_failure_; } // a task's status was not 0

    // Whether a task has ended, and Slurm will not notice until the agent exits.
    bool delays_task() const { return delays_task_; }

    const std::vector<plan::TaskBinding>& assignments() const { return nic_assigner_.tasks(); }

    void signal_all(int number) const;

private:
    void await_empty_cgroup(LocalRank& local);
    void read_exit_report();
    void on_task_exit(LocalRank& local, std::optional<int> wait_status);

    os::EventLoop& loop_;
    Children& children_;
    const rpc::AgentConfig& config_;
    rpc::HubConnection& hub_;
    LocalRanks& ranks_;
    ForeignMpiListener& foreign_mpi_;
    std::function<void(LocalRank&)> on_exited_;

    NicAssigner nic_assigner_{config_};
    std::optional<TaskLauncher> launcher_;
    os::EventLoop::Registration exit_report_watch_;
    std::size_t registered_ = 0;
    std::unique_ptr<rpc::AsyncConnection> last_to_register_;
    os::Process cgroup_neighbour_;
    bool delays_task_ = false;
    bool has_failure_ = false;
    std::size_t exited_ = 0;
    int fewest_runs_reported_ = std::numeric_limits<int>::max();
};

} // namespace moor::agent
