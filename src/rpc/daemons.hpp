// Starting a step's hub and its agents. Both are roles of one program, moor-agent.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::rpc {

// Where the calling code is installed. The agent is found from there, so the tree can be moved.
enum class CallerLocation { command, agent, library, plugin };
std::string agent_program(CallerLocation origin);

// The descriptors that moor-agent starts with.
namespace inherited {
constexpr int config = 3;         // a file
constexpr int local_socket = 4;   // listening
constexpr int error_file = 4;     // for an envoy: a file in which it says why it has failed
constexpr int exit_reports = 5;   // for an agent
constexpr int streams = 5;        // for an agent whose parent relays its tasks' output
constexpr int starter_socket = 5; // for a hub
constexpr int port_socket = 6;    // for a hub; listening
} // namespace inherited

// Reads inherited::brief, and keeps the other descriptors from further children.
Encoded read_inherited_config();

// A file in memory with these contents, which nobody can change.
os::Descriptor create_sealed_memfd(std::span<const std::byte> contents);

// A range from port 0 lets the kernel choose. Throws an Error if no port is free.
os::Descriptor listen_in_port_range(const PortRange& range, std::string_view owner = "the job's hub");

// A hub in a process of its own, so that a stopped starter does not stop the job.
struct HubProcess {
    HubContact contact;

    // The hub stays until this is closed and its agents have gone. It writes one byte here if it ends the
    // job with a status that the ranks may not get to exit with.
    os::Descriptor starter_socket;
};

// With no `ports` it serves only its own node; a range from port 0 lets the kernel choose.
HubProcess start_hub(CallerLocation origin, const std::optional<PortRange>& ports, pid_t srun = 0);

// An agent as this process's child, with these as its standard streams and as inherited::streams.
pid_t start_agent_as_child(const AgentConfig& brief, int input, int errors, int streams);

// The same two for a spawned job, from an agent.
HubProcess start_child_job_hub(const std::optional<PortRange>& ports, int errors);
pid_t start_child_job_agent(const AgentConfig& brief, int output, int errors, int streams);

// mpiexec, to start a spawned job's agents on other hosts.
pid_t start_remote_spawn(const RemoteSpawnConfig& envoy, int output, int errors, int trouble);

// Connects to the node's agent, which the first process to ask for it starts. The agent keeps none of the
// task's streams, so it cannot hold up the end of the step.
os::Descriptor connect_or_start_agent(CallerLocation origin, const AgentConfig& brief, int exit_reports = -1);

} // namespace moor::rpc
