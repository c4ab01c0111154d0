// A node's agent for one step. It serves the node's ranks, represents them at the hub, and ends them when the
// job fails. It does little until a rank calls MPI_Init, because the step may not be MPI at all.
#pragma once

#include "agent/foreign_mpi.hpp"
#include "agent/guest_service.hpp"
#include "agent/local_listener.hpp"
#include "agent/run.hpp"
#include "agent/signal_watch.hpp"
#include "agent/spawn_service.hpp"
#include "agent/task_tracker.hpp"

namespace moor::agent {

class Agent {
public:
    // Takes over the inherited descriptors.
    explicit Agent(rpc::AgentConfig config);
    Agent(const Agent&) = delete;

    // Returns when the node's tasks and all of the job's child jobs have ended.
    void serve();

private:
    void abort_job_on_error(const std::function<void()>& action);
    bool has_work() const;
    void clean_up();

    void on_new_client(LocalListener::Client client, const rpc::Frame& frame);
    LocalRank& find_rank(Rank rank);
    void join(LocalListener::Client client, rpc::Join request);
    LocalRank& join_guest(Rank rank);
    void request_run(const rpc::RequestRun& request);
    void admit_waiting();
    void on_rank_message(LocalRank& local, const rpc::Frame& frame);
    void disconnect(LocalRank& local);
    void stop_idle_fork_server();
    void on_task_exit(LocalRank& local);

    void on_hub_message(const rpc::Frame& frame);
    void send_spawned_jobs(LocalRank& local);
    void on_hub_failure(const std::string& message);
    void on_foreign_mpi(std::string message);

    void end_without_hub();
    void end_job(rpc::EndJob end);
    void kill_ranks();

    rpc::AgentConfig config_;
    os::EventLoop loop_;
    Children children_{loop_};
    PortAllocator ports_{config_};
    rpc::HubConnection hub_;
    SignalWatch signal_watch_{loop_, hub_};
    LocalRanks ranks_;
    std::shared_ptr<ForkServer> fork_server_;
    SpawnService spawn_service_{loop_, fork_server_, config_, hub_, ranks_};
    LocalListener listener_;
    ForeignMpiListener foreign_mpi_{loop_, config_, std::bind_front(&Agent::on_foreign_mpi, this)};
    GuestService guests_{loop_, config_, hub_, std::bind_front(&Agent::join_guest, this)};
    TaskTracker tasks_;
    std::optional<Run> run_;

    os::Process parent_;
    os::EventLoop::Registration parent_watch_;
    bool is_orphaned_ = false;

    rpc::SpawnedJobs spawned_jobs_;
    rpc::RequestRun last_request_;
    bool falls_back_to_pmix_ = false;
    bool has_foreign_mpi_ = false;
    std::string hub_failure_; // empty unless the hub is unreachable or lost
    std::optional<os::EventLoop::Registration> end_timer_;
    std::optional<rpc::EndJob> ending_;
    os::EventLoop::Registration kill_timer_;
};

} // namespace moor::agent
