// What a launcher tells the processes of a step before they can talk: the invitation to the hub, the
// briefs of the hub and the agents, and each task's ticket.
#pragma once

#include "os/descriptor.hpp"
#include "os/process.hpp"
#include "os/rlimits.hpp"
#include "plan/policy.hpp"
#include "plan/task_binding.hpp"
#include "rpc/handshake.hpp"
#include "util/codec.hpp"
#include "util/ids.hpp"

#include <functional>

namespace moor::rpc {

std::uint64_t random_number();

// How to reach a step's hub and be let in. It is secret, apart from `id`.
struct HubContact {
    std::uint64_t id = 0;    // names the step's sockets
    std::uint64_t token = 0; // for the ranks' packets, which carry it in clear
    Secret secret = {};
    std::uint16_t port = 0; // 0 if the hub serves only its own node
    std::vector<IpAddress> addresses = {};

    static HubContact create(Purpose purpose = Purpose::hub);

    std::string hub_socket() const;

    // `part` tells the components of a heterogeneous job apart, since they may share a node.
    std::string agent_socket(int part = 0) const;

    void fields(auto& visit) { visit.all(id, token, secret, port, addresses); }
};

// The policy's sources that are not in a rank's environment.
struct NetworkOptions {
    std::optional<std::string> iface;
    std::optional<std::string> provider;
    std::optional<std::string> explain;
    std::vector<std::string> plugstack_arguments;

    plan::Policy policy(const os::Environment& environment) const;

    void fields(auto& visit) { visit.all(iface, provider, explain, plugstack_arguments); }
};

// Which of a node's CPUs each task gets.
struct Binding {
    // By default the tasks share the units out evenly, which leaves room for their threads, and stay unbound
    // if there are too few. `fixed` gives each `width` units, wrapping round.
    enum class Mode : std::uint8_t { automatic, none, fixed } mode = Mode::automatic;
    plan::TopologyLevel unit = plan::TopologyLevel::core;
    std::uint32_t width = 1;
    std::optional<plan::TopologyLevel> spread = {}; // consecutive tasks go to different ones of these

    void fields(auto& visit) { visit.all(mode, unit, width, spread); }
};

struct Program {
    std::vector<std::string> arguments;
    Rank ranks = 0;
    os::Environment variables = {}; // set on top of the brief's
    std::string folder = {};        // empty for the agent's

    void fields(auto& visit) { visit.all(arguments, ranks, variables, folder); }
};

// Where the tasks' output goes.
struct OutputOptions {
    bool are_relayed = false; // by the agent's parent; otherwise the tasks inherit the agent's
    bool are_merged = false;  // errors end up in the same file as output, so one pipe keeps their order
    bool is_terminal = false; // so the C library must not hold output back

    void fields(auto& visit) { visit.all(are_relayed, are_merged, is_terminal); }
};

// A host that mpiexec was given, whether or not it has ranks.
struct HostSlots {
    std::string name;
    Rank slots = 0;

    void fields(auto& visit) { visit.all(name, slots); }
};

// What an agent starts as its node's ranks, where no other launcher does.
struct LaunchCommand {
    std::vector<Program> programs; // in the order of their ranks
    Binding binding = {};
    Rank universe = 0;
    OutputOptions streams = {};
    std::vector<HostSlots> hosts = {}; // in the order in which they were listed
    bool uses_ssh = false;             // to them, even within an allocation
    std::string launch_program = {};

    int application_of(Rank rank) const;

    void fields(auto& visit)
    {
        visit.all(programs, binding, universe, streams, hosts, uses_ssh, launch_program);
    }
};

// Who starts an agent's tasks, which decides how it learns of their end.
enum class TaskParent : std::uint8_t {
    agent,                 // the agent does
    slurm_with_reports,    // slurmstepd does, and writes an ExitReport for each
    slurm_without_reports, // slurmstepd does, and tells nothing
    other_launcher,        // some launcher does; the agent sees only the ranks that join
};

struct ExitReport {
    int local = 0; // the task's position on the node
    int wait_status = 0;
};

// What a job owes to the one that has started it. See family_messages.hpp.
struct SpawnInfo {
    // A job on one node needs a network only to reach others.
    enum class NetworkScope : std::uint8_t { own_job, own_node, other_nodes };

    std::uint64_t spawn_id = 0; // 0 unless it was spawned
    NetworkScope network_scope = NetworkScope::own_job;
    std::vector<os::ResourceLimit> limits = {};
    CpuSet cpus = {}; // empty for the agent's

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
    pid_t parent_pid = 0;      // of the tasks, if the agent is to end with it
    bool can_use_pmix = false; // the ranks have PMIx to fall back on
    LaunchCommand command = {};
    SpawnInfo spawn_info = {};

    void fields(auto& visit)
    {
        visit.all(hub_contact, socket, node_name, ranks, size, nodes, network_options, environment,
                  task_parent, parent_pid, can_use_pmix, command, spawn_info);
    }
};

// One node's part of a spawned job.
struct NodeRanks {
    std::string node_name;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(node_name, ranks); }
};

struct RemoteSpawnConfig {
    AgentConfig agent_config;
    std::vector<NodeRanks> node_ranks;

    void fields(auto& visit) { visit.all(agent_config, node_ranks); }
};

struct HubConfig {
    HubContact hub_contact;
    pid_t srun = 0; // if that is who started it

    void fields(auto& visit) { visit.all(hub_contact, srun); }
};

// Sets a variable in a task's environment.
using VariableSetter = std::function<void(const char* name, const std::string& value)>;

// Sets MOOR_RANK_IFACE and MOOR_RANK_ADDR. They are empty if the node has nothing to offer.
void set_nic_variables(const plan::TaskBinding& task, const VariableSetter& set);

// What PMIx and PMI-1 launchers have left in an environment.
struct LauncherFingerprint {
    std::string pmix;
    std::string pmi;

    static LauncherFingerprint from(const os::Environment& environment);

    void fields(auto& visit) { visit.all(pmix, pmi); }
};

// In a task's environment, where it survives wrappers that close descriptors. It holds no secret.
struct RankEnv {
    static constexpr const char* variable = "MOOR_RANK_TICKET";

    Rank rank = 0;
    Rank size = 1;
    std::string socket;
    NetworkOptions network_options = {};
    LauncherFingerprint fingerprint = {}; // the task's; a process with others has a launcher nearer to it
    std::string slurm_step = {};          // "JOB.STEP"
    bool has_pmix = false;                // the step was started with --mpi=pmix
    std::string agent_error = {};         // why the node has no agent
    int application = 0;
    Rank universe = 0; // 0 if the launcher does not say

    // None if it is unset. Throws an Error for another release's.
    static std::optional<RankEnv> from(const os::Environment& environment);

    // Sets the ticket, and the variables that tell scripts their rank.
    void export_variables(const VariableSetter& set) const;

    void fields(auto& visit)
    {
        visit.all(rank, size, socket, network_options, fingerprint, slurm_step, has_pmix, agent_error,
                  application, universe);
    }
};

// What the launcher of this process was asked for, if anything.
NetworkOptions own_network_options();

// Bytes as the value of an environment variable, and back. `from_versioned_hex` throws an Error for any text
// that this release did not write.
std::string to_versioned_hex(const Encoded& bytes);
Encoded from_versioned_hex(std::string_view text);

} // namespace moor::rpc
