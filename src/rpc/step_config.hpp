// What a launcher passes to a step's daemons before any connection exists: how to reach the hub, and the
// configs of the hub and the agents.
#pragma once

#include "os/descriptor.hpp"
#include "os/process.hpp"
#include "os/random.hpp"
#include "os/rlimits.hpp"
#include "plan/policy.hpp"
#include "plan/task_binding.hpp"
#include "rpc/handshake.hpp"
#include "util/codec.hpp"
#include "util/cpu_set.hpp"
#include "util/ids.hpp"
#include "util/ip_address.hpp"

#include <optional>
#include <string>
#include <vector>

namespace moor::rpc {

// How to reach a step's hub and authenticate. All of it but `id` is secret.
struct HubContact {
    std::uint64_t id = 0;    // names the step's sockets
    std::uint64_t token = 0; // the job token, which the ranks' packets carry unencrypted
    Secret secret = {};
    std::uint16_t port = 0; // 0 if the hub serves only its own node
    std::vector<IpAddress> addresses = {};

    static HubContact create(Purpose purpose = Purpose::hub);

    std::string hub_socket() const;

    // `part` distinguishes the components of a heterogeneous job, which may share a node.
    std::string agent_socket(int part = 0) const;

    void fields(auto& visit) { visit.all(id, token, secret, port, addresses); }
};

// Where a hub listens for the agents of other nodes.
struct HubListener {
    PortRange ports = {};      // starting at 0, it lets the kernel choose
    bool at_host_name = false; // only at the address of the node's name, as Slurm does with NoInAddrAny
};

// The inputs to the policy that are not in a rank's environment: the launcher's options and the site's
// arguments.
struct NetworkOptions {
    std::optional<std::string> iface;
    std::optional<std::string> provider;
    std::optional<std::string> explain;
    std::vector<std::string> plugstack_arguments;
    bool listens_at_host_name = false;

    plan::Policy policy(const os::Environment& environment) const;
    HubListener hub_listener(const os::Environment& environment) const;

    void fields(auto& visit)
    {
        visit.all(iface, provider, explain, plugstack_arguments, listens_at_host_name);
    }
};

// Which of a node's CPUs each task gets.
struct Binding {
    // `automatic` divides the units evenly among the tasks, which leaves room for their threads. With too few
    // units the tasks stay unbound. `fixed` gives each task `width` units, wrapping round.
    enum class Mode : std::uint8_t { automatic, none, fixed } mode = Mode::automatic;
    plan::TopologyLevel unit = plan::TopologyLevel::core;
    std::uint32_t width = 1;
    std::optional<plan::TopologyLevel> spread = {}; // consecutive tasks go to different ones of these

    void fields(auto& visit) { visit.all(mode, unit, width, spread); }
};

struct Program {
    std::vector<std::string> arguments;
    Rank ranks = 0;
    os::Environment variables = {}; // added to AgentConfig::environment
    std::string folder = {};        // the working folder; empty keeps the agent's

    void fields(auto& visit) { visit.all(arguments, ranks, variables, folder); }
};

// Where the tasks' output goes.
struct OutputOptions {
    bool are_relayed = false; // by the agent's parent; otherwise the tasks inherit the agent's
    bool are_merged = false;  // stdout and stderr go to the same file, so one pipe keeps their order
    bool is_terminal = false; // so the tasks' C library must not buffer the output

    void fields(auto& visit) { visit.all(are_relayed, are_merged, is_terminal); }
};

// A host that mpiexec was given, whether or not it has ranks.
struct HostSlots {
    std::string name;
    Rank slots = 0;

    void fields(auto& visit) { visit.all(name, slots); }
};

// What an agent runs as its node's ranks, when Moor is the launcher.
struct LaunchCommand {
    std::vector<Program> programs; // in the order of their ranks
    Binding binding = {};
    Rank universe = 0;
    OutputOptions streams = {};
    std::vector<HostSlots> hosts = {}; // in the order in which they were listed
    bool uses_ssh = false;             // to reach the hosts, even within a Slurm allocation
    std::string launch_program = {};   // replaces ssh or srun, if it is set

    int application_of(Rank rank) const;

    void fields(auto& visit)
    {
        visit.all(programs, binding, universe, streams, hosts, uses_ssh, launch_program);
    }
};

// Who starts an agent's tasks. That decides how the agent learns of their exit.
enum class TaskParent : std::uint8_t {
    agent,                 // it reaps them
    slurm_with_reports,    // slurmstepd writes an ExitReport for each
    slurm_without_reports, // the agent watches each through a pidfd
    other_launcher,        // the agent sees only the ranks that join
};

struct ExitReport {
    int local = 0; // the task's local rank
    int wait_status = 0;
};

// What a job inherits from the job that started it. See spawn_messages.hpp.
struct SpawnInfo {
    // Whom the job must reach. A job on one node needs a network only to reach other jobs.
    enum class NetworkScope : std::uint8_t { own_job, own_node, other_nodes };

    std::uint64_t spawn_id = 0; // 0 unless it was spawned
    NetworkScope network_scope = NetworkScope::own_job;
    std::vector<os::ResourceLimit> limits = {};
    CpuSet cpus = {}; // empty keeps the agent's

    void fields(auto& visit) { visit.all(spawn_id, network_scope, limits, cpus); }
};

struct AgentConfig {
    HubContact hub_contact;
    std::string socket;
    std::string node_name;
    std::vector<Rank> ranks; // on this node, ascending
    Rank size = 0;
    std::uint32_t nodes = 1;
    NetworkOptions network_options = {};
    os::Environment environment = {};
    TaskParent task_parent = TaskParent::other_launcher;
    pid_t parent_pid = 0;      // the tasks' parent, if the agent must exit with it
    bool can_use_pmix = false; // the ranks have PMIx to fall back on
    LaunchCommand command = {};
    SpawnInfo spawn_info = {};
    bool waits_for_children = false; // Slurm ends a task only when its cgroup is empty

    void fields(auto& visit)
    {
        visit.all(hub_contact, socket, node_name, ranks, size, nodes, network_options, environment,
                  task_parent, parent_pid, can_use_pmix, command, spawn_info, waits_for_children);
    }
};

// One node's part of a spawned job.
struct NodeRanks {
    std::string node_name;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(node_name, ranks); }
};

// For the mpiexec that starts a child job's agents on hosts where the job tree has none.
struct RemoteSpawnConfig {
    AgentConfig agent_config;
    std::vector<NodeRanks> node_ranks;

    void fields(auto& visit) { visit.all(agent_config, node_ranks); }
};

struct HubConfig {
    pid_t srun = 0;                // if srun started the hub
    std::string guest_socket = {}; // if a guest did: where the launcher's agent takes its records
    HubContact hub_contact = {};

    void fields(auto& visit) { visit.all(srun, guest_socket, hub_contact); }
};

// Encodes bytes as "VERSION:HEX", for an environment variable. Decoding throws an Error for any text that
// this protocol version did not write.
std::string to_versioned_hex(const Encoded& bytes);
Encoded from_versioned_hex(std::string_view text);

} // namespace moor::rpc
