// Forks and executes a node's tasks, when the agent is their launcher: under mpiexec, and in a child job.
#pragma once

#include "agent/foreign_mpi.hpp"
#include "agent/nic_assigner.hpp"
#include "os/rlimits.hpp"

#include <sys/resource.h>

#include <map>

namespace moor::agent {

class TaskLauncher {
public:
    // Construct it before the agent raises its own descriptor limit. It makes the agent a subreaper, which
    // adopts the processes that the tasks leave behind.
    TaskLauncher(const rpc::AgentConfig& config, NicAssigner& nic_assigner, ForeignMpiListener& foreign_mpi);

    // The task is killed if the agent dies.
    pid_t start(std::size_t local_rank);

    // Call it after a task has exited. If some task could not execute its program, this returns the reason,
    // and the status that a shell would give.
    std::optional<rpc::Abort> failure_to_start();

private:
    struct Task {
        Rank rank = 0;
        int application = 0;
        CpuSet cpus;
        os::Environment environment;
        os::Descriptor output = {}; // unset to inherit the agent's
        os::Descriptor errors = {};
    };

    const os::Environment& environment_of(int application);
    [[noreturn]] void exec_program(const Task& task);
    [[noreturn]] void exit_with_error(int application, bool has_entered_folder);

    const rpc::AgentConfig& config_;
    NicAssigner& nic_assigner_;
    ForeignMpiListener& foreign_mpi_;
    std::map<int, os::Environment> environments_; // by application
    bool uses_network_;
    std::vector<CpuSet> shares_;
    os::ResourceLimit descriptor_limit_ = os::own_limit(RLIMIT_NOFILE); // the tasks get the original one
    std::pair<os::Descriptor, os::Descriptor> exec_errors_; // the children send a FailedStart here
};

} // namespace moor::agent
