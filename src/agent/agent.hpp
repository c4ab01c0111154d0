// A node's agent for one step. It serves the node's tasks, and speaks for them to the hub.
// It does little until a rank calls MPI_Init, since the step may not be MPI at all.
#pragma once

#include "agent/foreign_mpi.hpp"
#include "agent/run.hpp"
#include "agent/signal_watch.hpp"
#include "agent/spawn_service.hpp"
#include "agent/task_launcher.hpp"

namespace moor::agent {

class Agent {
public:
    // Takes over the inherited descriptors.
    explicit Agent(rpc::AgentConfig brief);
    Agent(const Agent&) = delete;

    // Returns when the node's tasks have ended, and all that the job has spawned.
    void serve();

private:
    struct Visitor {
        std::unique_ptr<rpc::AsyncConnection> line;
        pid_t process = 0;
    };
    using Visitors = std::list<Visitor>;

    void guard(const std::function<void()>& action);
    bool has_work() const;
    void clean_up();

    void start_tasks();
    void read_exit_reports();
    void note_task_end(LocalRank& slot, std::optional<int> wait_status);

    void receive_visitor(os::Descriptor socket);
    void hear_visitor(Visitors::iterator visitor, const rpc::Frame& frame);
    LocalRank& slot_of(Rank rank);
    void enrol(Visitor& visitor, const rpc::RegisterTask& request);
    void join(Visitor visitor, rpc::Join request);
    void hear_member(LocalRank& slot, const rpc::Frame& frame);
    void part_with_member(LocalRank& slot);

    void hear_hub(const rpc::Frame& frame);
    void note_spawned_jobs(const rpc::SpawnedJobs& news);
    void tell_of_spawned_jobs(LocalRank& slot);
    void lose_hub(const std::string& what_happened);
    void end_for_lack_of_hub();
    void stop_foreign_mpi(std::string complaint);
    void admit_waiting();
    void end(rpc::EndJob end);
    void kill_everything();

    rpc::AgentConfig brief_;
    os::EventLoop loop_;
    Children children_{loop_};
    NicAssigner pinboard_{brief_};
    PortAllocator ports_{brief_};
    rpc::HubConnection hub_;
    SignalWatch signal_watch_{loop_, hub_};
    LocalRanks slots_;
    SpawnService nursery_{loop_, children_, brief_, hub_, slots_};
    Visitors visitors_;
    rpc::Acceptor listener_;
    ForeignMpiListener foreign_mpi_{loop_, brief_, std::bind_front(&Agent::stop_foreign_mpi, this)};
    std::optional<TaskLauncher> spawner_;
    std::optional<Run> run_;

    os::Process parent_;
    os::EventLoop::Registration parent_watch_;
    os::EventLoop::Registration exit_report_watch_;
    bool has_been_visited_ = false;
    bool is_orphaned_ = false;
    std::size_t tasks_enrolled_ = 0;
    std::unique_ptr<rpc::AsyncConnection> last_enrolment_;
    std::size_t tasks_ended_ = 0;
    int fewest_runs_reported_ = std::numeric_limits<int>::max();

    rpc::SpawnedJobs spawned_jobs_;
    int woken_for_ = 0;
    bool regroups_ = false;
    bool has_foreign_mpi_ = false;
    std::string hub_failure_;
    std::optional<os::EventLoop::Registration> turn_to_speak_;
    std::optional<rpc::EndJob> ending_;
    os::EventLoop::Registration grace_;
};

} // namespace moor::agent
