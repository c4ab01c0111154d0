// Starts a step's hub and its agents. Both are roles of one program, moor-agent.
#pragma once

#include "os/mapping.hpp"
#include "os/port_lock.hpp"
#include "rpc/step_config.hpp"

#include <unistd.h>

namespace moor::rpc {

// Where in the installation the calling code is. moor-agent is found relative to it, so the tree can be
// moved.
enum class CallerLocation { command, agent, library, plugin };
std::string agent_program(CallerLocation location);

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

// Without `ports` the hub serves only its own node. A range that starts at port 0 lets the kernel choose.
HubProcess start_hub(CallerLocation location, const std::optional<PortRange>& ports, pid_t srun = 0,
                     int errors = STDERR_FILENO);

// Starts an agent as this process's child. The descriptors become its standard streams and
// inherited::streams.
pid_t start_agent_as_child(const AgentConfig& config, int input, int errors, int streams);

// An agent calls these two to start a child job's hub and agent.
HubProcess start_child_job_hub(const std::optional<PortRange>& ports, int errors);
pid_t start_child_job_agent(const AgentConfig& config, int output, int errors, int streams);

// Runs mpiexec, to start a child job's agents on other hosts.
pid_t start_remote_spawn(const RemoteSpawnConfig& spawn, int output, int errors, int error_file);

// Connects to the node's agent, and starts it if no other process has. The agent inherits none of the task's
// streams, so it cannot delay the end of the step.
os::Descriptor connect_or_start_agent(CallerLocation location, const AgentConfig& config,
                                      int exit_reports = -1);

} // namespace moor::rpc
