// Starts a step's daemons, which are roles of one program, moor-agent.
#pragma once

#include "os/mapping.hpp"
#include "os/port_lock.hpp"
#include "rpc/step_config.hpp"

#include <unistd.h>

#include <functional>

namespace moor::rpc {

// Where in the installation the calling code is. moor-agent is found relative to it, so the tree can be
// moved.
enum class CallerLocation { command, agent, library, plugin };
std::string agent_program(CallerLocation location);

// A daemon, as it can be described without knowing where Moor is installed.
struct Daemon {
    std::string role;
    os::Environment environment;
    std::vector<int> descriptors; // as in os::HelperProgram
};
using DaemonStarter = std::function<void(const Daemon&)>;

os::HelperProgram program_of(const Daemon& daemon, CallerLocation location);

// The descriptors that moor-agent starts with.
namespace inherited {
constexpr int config = 3;         // a sealed memfd
constexpr int local_socket = 4;   // listening
constexpr int error_file = 4;     // for a remote spawn: a file in which it explains a failure
constexpr int exit_reports = 5;   // for an agent
constexpr int streams = 5;        // for an agent whose parent relays its tasks' output
constexpr int starter_socket = 5; // for a hub
constexpr int port_socket = 6;    // for a hub; listening
} // namespace inherited

// Reads inherited::config, and marks all inherited descriptors close-on-exec.
Encoded read_inherited_config();

// A hub that runs as a process of its own, so that stopping its starter does not stop the job.
struct HubProcess {
    HubContact contact;

    // The hub runs until this socket is closed and its agents have exited. If it ends the job with a status
    // that the ranks might not get to exit with, it writes that status here, as one byte.
    os::Descriptor starter_socket;
};

// Without a `listener` the hub serves only its own node. The contact has the node's addresses, unless srun's
// plugin is the caller: Slurm tells each node a better one.
HubProcess start_hub(CallerLocation location, const std::optional<HubListener>& listener,
                     HubConfig config = {}, int errors = STDERR_FILENO);

// Starts an agent as this process's child. The descriptors become its standard streams and
// inherited::streams.
pid_t start_agent_as_child(const AgentConfig& config, int input, int errors, int streams);

// An agent calls these two to start a child job's hub and agent.
HubProcess start_child_job_hub(const DaemonStarter& start, const os::Environment& environment,
                               const std::optional<HubListener>& listener, int errors);
void start_child_job_agent(const DaemonStarter& start, const AgentConfig& config, int output, int errors,
                           int streams);

// Runs mpiexec, to start a child job's agents on other hosts.
void start_remote_spawn(const DaemonStarter& start, const RemoteSpawnConfig& spawn, int output, int errors,
                        int error_file);

// Starts a fork server for the agent that has the other end of the socket. See agent/fork_server.hpp.
void start_fork_server(CallerLocation location, const os::Descriptor& socket);

// Connects to the node's agent, and starts it if no other process has. The agent inherits none of the task's
// streams, so it cannot delay the end of the step.
os::Descriptor connect_or_start_agent(CallerLocation location, const AgentConfig& config,
                                      int exit_reports = -1);

} // namespace moor::rpc
