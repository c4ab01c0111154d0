// A node's agent for one step. It serves the node's tasks, and speaks for them to the hub.
// It does little until a rank calls MPI_Init, since the step may not be MPI at all.
#pragma once

#include "agent/foreign_mpi.hpp"
#include "agent/nursery.hpp"
#include "agent/run.hpp"
#include "agent/signal_watch.hpp"
#include "agent/spawner.hpp"

namespace moor::agent {

class Agent {
public:
    // Takes over the inherited descriptors.
    explicit Agent(boot::AgentBrief brief);
    Agent(const Agent&) = delete;

    // Returns when the node's tasks have ended, and all that the job has spawned.
    void serve();

private:
    struct Visitor {
        std::unique_ptr<boot::Line> line;
        pid_t process = 0;
    };
    using Visitors = std::list<Visitor>;

    void guard(const std::function<void()>& action);
    bool has_work() const;
    void clean_up();

    void start_tasks();
    void read_exit_reports();
    void note_task_end(Slot& slot, std::optional<int> wait_status);

    void receive_visitor(Descriptor socket);
    void hear_visitor(Visitors::iterator visitor, const boot::Frame& frame);
    Slot& slot_of(Rank rank);
    void enrol(Visitor& visitor, const boot::Enrol& request);
    void join(Visitor visitor, boot::Join request);
    void hear_member(Slot& slot, const boot::Frame& frame);
    void part_with_member(Slot& slot);

    void hear_hub(const boot::Frame& frame);
    void note_spawned_jobs(const boot::SpawnedJobs& news);
    void tell_of_spawned_jobs(Slot& slot);
    void lose_hub(const std::string& what_happened);
    void end_for_lack_of_hub();
    void stop_foreign_mpi(std::string complaint);
    void admit_waiting();
    void end(boot::End end);
    void kill_everything();

    boot::AgentBrief brief_;
    boot::Loop loop_;
    Children children_{loop_};
    Pinboard pinboard_{brief_};
    PortBook ports_{brief_};
    Uplink hub_;
    SignalWatch signal_watch_{loop_, hub_};
    Slots slots_;
    Nursery nursery_{loop_, children_, brief_, hub_, slots_};
    Visitors visitors_;
    boot::Listener listener_;
    ForeignMpiListener foreign_mpi_{loop_, brief_, std::bind_front(&Agent::stop_foreign_mpi, this)};
    std::optional<Spawner> spawner_;
    std::optional<Run> run_;

    boot::Process parent_;
    boot::Loop::Registration parent_watch_;
    boot::Loop::Registration exit_report_watch_;
    bool has_been_visited_ = false;
    bool is_orphaned_ = false;
    std::size_t tasks_enrolled_ = 0;
    std::unique_ptr<boot::Line> last_enrolment_;
    std::size_t tasks_ended_ = 0;
    int fewest_runs_reported_ = std::numeric_limits<int>::max();

    boot::SpawnedJobs spawned_jobs_;
    int woken_for_ = 0;
    bool regroups_ = false;
    bool has_foreign_mpi_ = false;
    std::string hub_failure_;
    std::optional<boot::Loop::Registration> turn_to_speak_;
    std::optional<boot::End> ending_;
    boot::Loop::Registration grace_;
};

} // namespace moor::agent
