// What a launcher tells the processes of a step before they can talk: the invitation to the hub, the
// briefs of the hub and the agents, and each task's ticket.
#pragma once

#include "base/descriptor.hpp"
#include "base/ids.hpp"
#include "boot/handshake.hpp"
#include "boot/limits.hpp"
#include "boot/process.hpp"
#include "plan/codec.hpp"
#include "plan/pinning.hpp"
#include "plan/policy.hpp"

#include <functional>

namespace moor::boot {

std::uint64_t random_number();

// How to reach a step's hub and be let in. It is secret, apart from `id`.
struct Invitation {
    std::uint64_t id = 0;    // names the step's sockets
    std::uint64_t token = 0; // for the ranks' packets, which carry it in clear
    Secret secret = {};
    std::uint16_t port = 0; // 0 if the hub serves only its own node
    std::vector<plan::IpAddress> addresses = {};

    static Invitation create(Purpose purpose = Purpose::hub);

    std::string hub_socket() const;

    // `part` tells the components of a heterogeneous job apart, since they may share a node.
    std::string agent_socket(int part = 0) const;

    void fields(auto& visit) { visit.all(id, token, secret, port, addresses); }
};

// The policy's sources that are not in a rank's environment.
struct Wishes {
    std::optional<std::string> iface;
    std::optional<std::string> provider;
    std::optional<std::string> explain;
    std::vector<std::string> site;

    plan::Policy policy(const Environment& environment) const;

    void fields(auto& visit) { visit.all(iface, provider, explain, site); }
};

// Which of a node's CPUs each task gets.
struct Binding {
    // By default the tasks share the units out evenly, which leaves room for their threads, and stay unbound
    // if there are too few. `fixed` gives each `width` units, wrapping round.
    enum class Mode : std::uint8_t { automatic, none, fixed } mode = Mode::automatic;
    plan::Part unit = plan::Part::core;
    std::uint32_t width = 1;
    std::optional<plan::Part> spread = {}; // consecutive tasks go to different ones of these

    void fields(auto& visit) { visit.all(mode, unit, width, spread); }
};

struct Program {
    std::vector<std::string> arguments;
    Rank ranks = 0;
    Environment variables = {}; // set on top of the brief's
    std::string folder = {};    // empty for the agent's

    void fields(auto& visit) { visit.all(arguments, ranks, variables, folder); }
};

// Where the tasks' output goes.
struct Streams {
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
struct Command {
    std::vector<Program> programs; // in the order of their ranks
    Binding binding = {};
    Rank universe = 0;
    Streams streams = {};
    std::vector<HostSlots> hosts = {}; // in the order in which they were listed
    bool goes_by_ssh = false;          // to them, even within an allocation
    std::string carrier_program = {};

    int application_of(Rank rank) const;

    void fields(auto& visit)
    {
        visit.all(programs, binding, universe, streams, hosts, goes_by_ssh, carrier_program);
    }
};

// Who starts an agent's tasks, which decides how it learns of their end.
enum class Tasks : std::uint8_t {
    own,      // the agent does
    reported, // slurmstepd does, and writes an ExitReport for each
    watched,  // slurmstepd does, and tells nothing
    unknown,  // some launcher does; the agent sees only the ranks that join
};

struct ExitReport {
    int local = 0; // the task's position on the node
    int wait_status = 0;
};

// What a job owes to the one that has started it. See family_messages.hpp.
struct Lineage {
    // A job on one node needs a network only to reach others.
    enum class Reach : std::uint8_t { own_job, own_node, other_nodes };

    std::uint64_t brood = 0; // 0 unless it was spawned
    Reach reach = Reach::own_job;
    std::vector<Limit> limits = {};
    plan::CpuSet cpus = {}; // empty for the agent's

    void fields(auto& visit) { visit.all(brood, reach, limits, cpus); }
};

struct AgentBrief {
    Invitation invitation;
    std::string socket;
    std::string node_name;
    std::vector<Rank> ranks; // on this node, ascending
    Rank size = 0;
    std::uint32_t nodes = 1;
    Wishes wishes = {};
    Environment environment = {};
    Tasks tasks = Tasks::unknown;
    pid_t parent = 0;         // of the tasks, if the agent is to end with it
    bool can_regroup = false; // the ranks have PMIx to fall back on
    Command command = {};
    Lineage lineage = {};

    void fields(auto& visit)
    {
        visit.all(invitation, socket, node_name, ranks, size, nodes, wishes, environment, tasks, parent,
                  can_regroup, command, lineage);
    }
};

// One node's part of a spawned job.
struct Berth {
    std::string node_name;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(node_name, ranks); }
};

struct EnvoyBrief {
    AgentBrief brief;
    std::vector<Berth> berths;

    void fields(auto& visit) { visit.all(brief, berths); }
};

struct HubBrief {
    Invitation invitation;
    pid_t srun = 0; // if that is who started it

    void fields(auto& visit) { visit.all(invitation, srun); }
};

// Sets a variable in a task's environment.
using Setter = std::function<void(const char* name, const std::string& value)>;

// Sets MOOR_RANK_IFACE and MOOR_RANK_ADDR. They are empty if the node has nothing to offer.
void show_pinning(const plan::Task& task, const Setter& set);

// What PMIx and PMI-1 launchers have left in an environment.
struct LauncherMarks {
    std::string pmix;
    std::string pmi;

    static LauncherMarks in(const Environment& environment);

    void fields(auto& visit) { visit.all(pmix, pmi); }
};

// In a task's environment, where it survives wrappers that close descriptors. It holds no secret.
struct Ticket {
    static constexpr const char* variable = "MOOR_RANK_TICKET";

    Rank rank = 0;
    Rank size = 1;
    std::string socket;
    Wishes wishes = {};
    LauncherMarks marks = {};    // the task's; a process with others has a launcher nearer to it
    std::string slurm_step = {}; // "JOB.STEP"
    bool has_pmix = false;       // the step was started with --mpi=pmix
    std::string trouble = {};    // why the node has no agent
    int application = 0;
    Rank universe = 0; // 0 if the launcher does not say

    // None if it is unset. Throws an Error for another release's.
    static std::optional<Ticket> in(const Environment& environment);

    // Sets the ticket, and the variables that tell scripts their rank.
    void issue(const Setter& set) const;

    void fields(auto& visit)
    {
        visit.all(rank, size, socket, wishes, marks, slurm_step, has_pmix, trouble, application, universe);
    }
};

// What the launcher of this process was asked for, if anything.
Wishes own_wishes();

// Bytes as the value of an environment variable, and back. `from_text` throws an Error for any text that
// this release did not write.
std::string to_text(const plan::Encoded& bytes);
plan::Encoded from_text(std::string_view text);

} // namespace moor::boot
