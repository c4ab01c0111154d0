// What ranks, agents and the hub say to one another.
//
// A step's tasks may run several MPI programs in turn. Each is a *run*, numbered from 1, with its own plan.
#pragma once

#include "base/clock.hpp"
#include "boot/connection.hpp"
#include "boot/step.hpp"
#include "plan/job.hpp"
#include "plan/plan.hpp"
#include "plan/shared_settings.hpp"

namespace moor::boot {

// In the order of a job's life. A kind with no struct of its name below has no body.
enum class Kind : std::uint16_t {
    // All that shows on a connection that has a secret; see connection.hpp.
    handshake,
    encrypted,

    // Before exec.
    hello,    // agent to hub
    admitted, // hub to agent
    enrol,    // task to agent
    pinned,   // agent to task

    // MPI_Init.
    join,      // rank to agent
    wake,      // agent to hub
    begin,     // hub to agents
    regroup,   // hub to agents to ranks: not every agent can reach the hub, so meet by PMIx instead
    welcome,   // agent to rank, with the shared memory
    late,      // agent to hub
    notice,    // agent to hub
    record,    // agent to hub
    open,      // hub to agent
    opened,    // agent to hub
    probe,     // hub to agent to prober
    probed,    // prober to agent to hub
    commit,    // hub to agents
    plan,      // agent to ranks, with the plan as a file
    new_port,  // rank to agent, with no body, and back
    announce,  // rank to agent to hub
    directory, // hub to agents
    addresses, // agent to ranks, with the directory as a file

    // While it runs.
    doubt,      // rank to agent to hub
    signal,     // hub to agents; and agent to hub, if the launcher has signalled the step
    abort,      // rank to agent to hub
    vanished,   // agent to hub
    task_ended, // agent to hub
    end,        // hub to agents to ranks

    // The watch over the networks; see watch_messages.hpp.
    watch,      // hub to agent
    pulse,      // agent to hub
    roll_call,  // hub to agent, which answers with a pulse
    nudge,      // hub to agent, which does nothing
    lenient,    // rank to agent to hub: the program wants errors to be returned
    link_fault, // rank to agent to hub
    severed,    // hub to agents to ranks

    // Who waits for whom; see census_messages.hpp.
    stalled,    // rank to agent to hub
    census,     // hub to agents to ranks
    rank_state, // rank to agent
    node_state, // agent to hub
    status,     // moorctl to agent to hub, with no body, and back

    // With several rails; see rail_messages.hpp.
    dismiss, // hub to agents: the spare rails have been probed
    halt,    // hub to agents, and back
    epoch,   // hub to agents to ranks
    mishap,  // rank to agent to hub
    pin,     // rank to agent to hub

    // MPI_Finalize. An agent speaks for its node: it leaves once all its ranks have.
    leave,   // rank to agent to hub
    rejoin,  // rank to agent to hub, and back
    release, // hub to agents to ranks
    goodbye, // agent to hub

    // Ranks and spawned jobs that end at different times; see exit_messages.hpp.
    idle,         // rank to agent, on to the hub if it is the node's last, and back
    exited,       // agent to hub to agents to ranks
    awaited,      // rank to agent to hub
    spawned_jobs, // hub to agents to ranks

    // Spawning and published names.
    post, // see family_messages.hpp
    lend, // rank to agent, twice: its output and its errors, for the children on its node

    // Under mpiexec; see also launch/messages.hpp.
    stream, // agent to its parent, with the end to read from
    orders,
    output,
    input,
    more,
    keystroke,
    farewell,

    // Between an agent and its prober; see agent/prober_messages.hpp.
    load,
    loaded,
    offers,
    open_lanes,
    opening,
    overtime, // every second once the patience is spent, while some path shows signs of life
};

struct Hello {
    static constexpr Kind kind = Kind::hello;
    std::string node_name;
    std::vector<Rank> ranks;
    Rank size = 0;
    bool can_regroup = false;

    void fields(auto& visit) { visit.all(node_name, ranks, size, can_regroup); }
};

// Where a task that has loaded another MPI library is to call. See agent/foreign_mpi.hpp.
struct PmiAddress {
    std::uint16_t port = 0; // on loopback; with 0 the library fails by itself
    std::uint32_t id = 0;

    void fields(auto& visit) { visit.all(port, id); }
};

struct Enrol {
    static constexpr Kind kind = Kind::enrol;
    Rank rank = 0;
    bool may_narrow = false; // the user has not said how to bind
    bool wants_pmi = false;  // no other launcher serves the step

    void fields(auto& visit) { visit.all(rank, may_narrow, wants_pmi); }
};

struct Pinned {
    static constexpr Kind kind = Kind::pinned;
    plan::Task task;
    bool narrowed = false;
    PmiAddress pmi = {};

    void fields(auto& visit) { visit.all(task, narrowed, pmi); }
};

// A wrapper may have changed both since the agent started, and the trials must run as the ranks will.
struct Join {
    static constexpr Kind kind = Kind::join;
    Rank rank = 0;
    Environment environment;
    std::vector<Limit> limits;
    Duration late_after = {};
    Duration link_timeout = {};

    void fields(auto& visit) { visit.all(rank, environment, limits, late_after, link_timeout); }
};

struct Wake {
    static constexpr Kind kind = Kind::wake;
    int run = 0;
    Duration late_after = {}; // when to report the ranks that have not come; zero for never

    void fields(auto& visit) { visit.all(run, late_after); }
};

struct Begin {
    static constexpr Kind kind = Kind::begin;
    Wake wake;
    NodeId node = {};
    std::uint32_t nodes = 0;
    plan::Placement placement;

    void fields(auto& visit) { visit.all(wake, node, nodes, placement); }
};

struct Welcome {
    static constexpr Kind kind = Kind::welcome;
    JobId job = {};
    std::uint64_t token = 0;
    std::string node_name;
    plan::Placement placement;
    bool uses_network = false;
    bool shares_memory = false;
    std::string socket = {}; // the agent's
    std::uint64_t brood = 0;
    bool borrows_streams = false;
    std::uint64_t site = 0; // the node's; see site_named

    void fields(auto& visit)
    {
        visit.all(job, token, node_name, placement, uses_network, shares_memory, socket, brood,
                  borrows_streams, site);
    }
};

struct Late {
    static constexpr Kind kind = Kind::late;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(ranks); }
};

// A warning. The hub prints only a run's first, since nodes tend to have the same to say.
struct Notice {
    static constexpr Kind kind = Kind::notice;
    std::string text;

    void fields(auto& visit) { visit.all(text); }
};

struct Record {
    static constexpr Kind kind = Kind::record;
    plan::NodeRecord node;
    plan::SharedSettings settings = {}; // of the node's first rank: those in which all nodes must agree
    bool reaches_out = false;           // to other nodes, even if the job has only one

    // From the first node only.
    std::optional<plan::Policy> policy = {};
    std::vector<plan::Phase> phases = {};
    Duration link_timeout = {};

    void fields(auto& visit)
    {
        visit.all(node, node.site, settings, reaches_out, policy, phases, link_timeout);
    }
};

// Opens fresh trial endpoints in place of any earlier ones.
struct Open {
    static constexpr Kind kind = Kind::open;
    int wave = 0; // comes back in the answers, and marks the probes
    std::string provider;
    std::vector<plan::Lane> lanes;

    void fields(auto& visit) { visit.all(wave, provider, lanes); }
};

struct Opened {
    static constexpr Kind kind = Kind::opened;
    int wave = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FabricAddress> addresses = {}; // by lane
    std::vector<std::uint8_t> seats = {};
    bool link_is_down = false; // which explains the failure
    Duration crowding = {};    // for how long the prober queued for a CPU as it loaded

    void fields(auto& visit) { visit.all(wave, failure, addresses, seats, link_is_down, crowding); }
};

struct Target {
    plan::Path path;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(path, address); }
};

struct Probe {
    static constexpr Kind kind = Kind::probe;
    std::vector<Target> targets;
    Duration patience = {};
    bool persist = false; // use all of the patience, even after a refusal: the path has worked before
    Duration grace = {};  // more patience, for a path that shows signs of life

    void fields(auto& visit) { visit.all(targets, patience, persist, grace); }
};

struct Probed {
    static constexpr Kind kind = Kind::probed;
    int wave = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FailedProbe> probes = {};

    void fields(auto& visit) { visit.all(wave, failure, probes); }
};

struct Commit {
    static constexpr Kind kind = Kind::commit;
    plan::Encoded image;

    void fields(auto& visit) { visit.all(image); }
};

struct NewPort {
    static constexpr Kind kind = Kind::new_port;
    std::uint16_t port = 0; // 0 if there is none left

    void fields(auto& visit) { visit.all(port); }
};

// A rank's address where the plan does not give it: it is opaque, or the planned port was taken.
struct Listing {
    Rank rank = 0;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(rank, address); }
};

struct Announce {
    static constexpr Kind kind = Kind::announce;
    std::vector<Listing> listings;

    void fields(auto& visit) { visit.all(listings); }
};

struct Directory {
    static constexpr Kind kind = Kind::directory;
    plan::Encoded image; // see directory.hpp

    void fields(auto& visit) { visit.all(image); }
};

struct Doubt {
    static constexpr Kind kind = Kind::doubt;
    Rank from = 0;
    Rank to = 0;
    bool has_worked = false;

    void fields(auto& visit) { visit.all(from, to, has_worked); }
};

// A task's output or its errors.
struct Stream {
    static constexpr Kind kind = Kind::stream;
    Rank rank = 0;
    bool is_errors = false;

    void fields(auto& visit) { visit.all(rank, is_errors); }
};

struct Signal {
    static constexpr Kind kind = Kind::signal;
    int number = 0;

    void fields(auto& visit) { visit.all(number); }
};

struct Abort {
    static constexpr Kind kind = Kind::abort;
    int status = 1;
    std::string text;

    void fields(auto& visit) { visit.all(status, text); }
};

// A rank's process has gone while it was in MPI.
struct Vanished {
    static constexpr Kind kind = Kind::vanished;
    Rank rank = 0;

    void fields(auto& visit) { visit.all(rank); }
};

struct TaskEnded {
    static constexpr Kind kind = Kind::task_ended;
    Rank rank = 0;
    std::optional<int> wait_status;
    int last_run = 0; // that it joined

    void fields(auto& visit) { visit.all(rank, wait_status, last_run); }
};

struct End {
    static constexpr Kind kind = Kind::end;
    int status = 1;

    // Set only by an agent that has no hub. The rank that gets it prints it, and has the launcher end the
    // job.
    std::string text = {};

    void fields(auto& visit) { visit.all(status, text); }
};

} // namespace moor::boot
