// What ranks, agents and the hub say to one another.
//
// A step's tasks may run several MPI programs in turn. Each is a *run*, numbered from 1, with its own plan.
#pragma once

#include "plan/job.hpp"
#include "plan/plan.hpp"
#include "plan/shared_settings.hpp"
#include "rpc/connection.hpp"
#include "rpc/step_config.hpp"
#include "util/clock.hpp"

namespace moor::rpc {

// In the order of a job's life. A kind with no struct of its name below has no body.
enum class Kind : std::uint16_t {
    // All that shows on a connection that has a secret; see connection.hpp.
    handshake,
    encrypted,

    // Before exec.
    hello,           // agent to hub
    admitted,        // hub to agent
    register_task,   // task to agent
    task_assignment, // agent to task

    // MPI_Init.
    join,               // rank to agent
    request_run,        // agent to hub
    begin_run,          // hub to agents
    use_pmix,           // hub to agents to ranks: not every agent can reach the hub, so meet by PMIx instead
    join_reply,         // agent to rank, with the shared memory
    late_ranks,         // agent to hub
    warning,            // agent to hub
    node_description,   // agent to hub
    open_endpoints,     // hub to agent
    endpoints_opened,   // agent to hub
    probe_request,      // hub to agent to prober
    probe_result,       // prober to agent to hub
    commit_plan,        // hub to agents
    plan_file,          // agent to ranks, with the plan as a file
    new_port,           // rank to agent, with no body, and back
    publish_addresses,  // rank to agent to hub
    address_table,      // hub to agents
    address_table_file, // agent to ranks, with the directory as a file

    // While it runs.
    path_suspect, // rank to agent to hub
    signal,       // hub to agents; and agent to hub, if the launcher has signalled the step
    abort,        // rank to agent to hub
    rank_died,    // agent to hub
    task_ended,   // agent to hub
    end_job,      // hub to agents to ranks

    // The watch over the networks; see watch_messages.hpp.
    monitor_rail,   // hub to agent
    health_report,  // agent to hub
    query_health,   // hub to agent, which answers with a pulse
    keepalive,      // hub to agent, which does nothing
    errors_return,  // rank to agent to hub: the program wants errors to be returned
    link_fault,     // rank to agent to hub
    network_failed, // hub to agents to ranks

    // Who waits for whom; see census_messages.hpp.
    stalled,           // rank to agent to hub
    query_rank_states, // hub to agents to ranks
    rank_state,        // rank to agent
    node_state,        // agent to hub
    job_status,        // moorctl to agent to hub, with no body, and back

    // With several rails; see rail_messages.hpp.
    standby_rails_probed, // hub to agents: the spare rails have been probed
    halt_rails,           // hub to agents, and back
    begin_generation,     // hub to agents to ranks
    rail_error,           // rank to agent to hub
    freeze_rails,         // rank to agent to hub

    // MPI_Finalize. An agent speaks for its node: it leaves once all its ranks have.
    enter_fence,    // rank to agent to hub
    rejoin,         // rank to agent to hub, and back
    fence_complete, // hub to agents to ranks
    goodbye,        // agent to hub

    // Ranks and spawned jobs that end at different times; see exit_messages.hpp.
    idle,               // rank to agent, on to the hub if it is the node's last, and back
    ranks_exited,       // agent to hub to agents to ranks
    exited_rank_needed, // rank to agent to hub
    spawned_jobs,       // hub to agents to ranks

    // Spawning and published names.
    spawn_message, // see family_messages.hpp
    pass_stream,   // rank to agent, twice: its output and its errors, for the children on its node

    // Under mpiexec; see also mpiexec/messages.hpp.
    output_stream, // agent to its parent, with the end to read from
    job_spec,
    output,
    input,
    credit,
    terminal_signal,
    proxy_exit,

    // Between an agent and its prober; see prober/messages.hpp.
    load,
    loaded,
    provider_entries,
    open_nics,
    opening,
    still_probing, // every second once the patience is spent, while some path shows signs of life
};

struct Hello {
    static constexpr Kind kind = Kind::hello;
    std::string node_name;
    std::vector<Rank> ranks;
    Rank size = 0;
    bool can_use_pmix = false;

    void fields(auto& visit) { visit.all(node_name, ranks, size, can_use_pmix); }
};

// Where a task that has loaded another MPI library is to call. See agent/foreign_mpi.hpp.
struct PmiAddress {
    std::uint16_t port = 0; // on loopback; with 0 the library fails by itself
    std::uint32_t id = 0;

    void fields(auto& visit) { visit.all(port, id); }
};

struct RegisterTask {
    static constexpr Kind kind = Kind::register_task;
    Rank rank = 0;
    bool may_narrow_cpus = false; // the user has not said how to bind
    bool wants_pmi = false;       // no other launcher serves the step

    void fields(auto& visit) { visit.all(rank, may_narrow_cpus, wants_pmi); }
};

struct TaskAssignment {
    static constexpr Kind kind = Kind::task_assignment;
    plan::TaskBinding task;
    bool cpus_narrowed = false;
    PmiAddress pmi = {};

    void fields(auto& visit) { visit.all(task, cpus_narrowed, pmi); }
};

// A wrapper may have changed both since the agent started, and the trials must run as the ranks will.
struct Join {
    static constexpr Kind kind = Kind::join;
    Rank rank = 0;
    os::Environment environment;
    std::vector<os::ResourceLimit> limits;
    Duration late_after = {};
    Duration link_timeout = {};

    void fields(auto& visit) { visit.all(rank, environment, limits, late_after, link_timeout); }
};

struct RequestRun {
    static constexpr Kind kind = Kind::request_run;
    int run = 0;
    Duration late_after = {}; // when to report the ranks that have not come; zero for never

    void fields(auto& visit) { visit.all(run, late_after); }
};

struct BeginRun {
    static constexpr Kind kind = Kind::begin_run;
    RequestRun request;
    NodeId node = {};
    std::uint32_t nodes = 0;
    plan::Placement placement;

    void fields(auto& visit) { visit.all(request, node, nodes, placement); }
};

struct JoinReply {
    static constexpr Kind kind = Kind::join_reply;
    JobId job = {};
    std::uint64_t token = 0;
    std::string node_name;
    plan::Placement placement;
    bool uses_network = false;
    bool shares_memory = false;
    std::string agent_socket = {}; // the agent's
    std::uint64_t spawn_id = 0;
    bool wants_streams = false;
    std::uint64_t host_id = 0; // the node's; see host_id_of

    void fields(auto& visit)
    {
        visit.all(job, token, node_name, placement, uses_network, shares_memory, agent_socket, spawn_id,
                  wants_streams, host_id);
    }
};

struct LateRanks {
    static constexpr Kind kind = Kind::late_ranks;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(ranks); }
};

// A warning. The hub prints only a run's first, since nodes tend to have the same to say.
struct Warning {
    static constexpr Kind kind = Kind::warning;
    std::string text;

    void fields(auto& visit) { visit.all(text); }
};

struct NodeDescription {
    static constexpr Kind kind = Kind::node_description;
    plan::NodeRecord node;
    plan::SharedSettings settings = {}; // of the node's first rank: those in which all nodes must agree
    bool has_remote_peers = false;      // to other nodes, even if the job has only one

    // From the first node only.
    std::optional<plan::Policy> policy = {};
    std::vector<plan::Phase> phases = {};
    Duration link_timeout = {};

    void fields(auto& visit)
    {
        visit.all(node, node.host_id, settings, has_remote_peers, policy, phases, link_timeout);
    }
};

// Opens fresh trial endpoints in place of any earlier ones.
struct OpenEndpoints {
    static constexpr Kind kind = Kind::open_endpoints;
    int round_id = 0; // comes back in the answers, and marks the probes
    std::string provider;
    std::vector<plan::Nic> nics;

    void fields(auto& visit) { visit.all(round_id, provider, nics); }
};

struct EndpointsOpened {
    static constexpr Kind kind = Kind::endpoints_opened;
    int round_id = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FabricAddress> addresses = {}; // by lane
    std::vector<std::uint8_t> nic_of_rank = {};
    bool link_is_down = false; // which explains the failure
    Duration cpu_wait = {};    // for how long the prober queued for a CPU as it loaded

    void fields(auto& visit) { visit.all(round_id, failure, addresses, nic_of_rank, link_is_down, cpu_wait); }
};

struct ProbeTarget {
    plan::Path path;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(path, address); }
};

struct ProbeRequest {
    static constexpr Kind kind = Kind::probe_request;
    std::vector<ProbeTarget> targets;
    Duration timeout = {};
    bool keeps_retrying = false; // use all of the patience, even after a refusal: the path has worked before
    Duration extra_timeout = {}; // more patience, for a path that shows signs of life

    void fields(auto& visit) { visit.all(targets, timeout, keeps_retrying, extra_timeout); }
};

struct ProbeResult {
    static constexpr Kind kind = Kind::probe_result;
    int round_id = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FailedProbe> failed_probes = {};

    void fields(auto& visit) { visit.all(round_id, failure, failed_probes); }
};

struct CommitPlan {
    static constexpr Kind kind = Kind::commit_plan;
    Encoded image;

    void fields(auto& visit) { visit.all(image); }
};

struct NewPort {
    static constexpr Kind kind = Kind::new_port;
    std::uint16_t port = 0; // 0 if there is none left

    void fields(auto& visit) { visit.all(port); }
};

// A rank's address where the plan does not give it: it is opaque, or the planned port was taken.
struct RankAddress {
    Rank rank = 0;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(rank, address); }
};

struct PublishAddresses {
    static constexpr Kind kind = Kind::publish_addresses;
    std::vector<RankAddress> addresses;

    void fields(auto& visit) { visit.all(addresses); }
};

struct AddressTable {
    static constexpr Kind kind = Kind::address_table;
    Encoded image; // see directory.hpp

    void fields(auto& visit) { visit.all(image); }
};

struct PathSuspect {
    static constexpr Kind kind = Kind::path_suspect;
    Rank from = 0;
    Rank to = 0;
    bool has_worked = false;

    void fields(auto& visit) { visit.all(from, to, has_worked); }
};

// A task's output or its errors.
struct OutputStream {
    static constexpr Kind kind = Kind::output_stream;
    Rank rank = 0;
    bool is_stderr = false;

    void fields(auto& visit) { visit.all(rank, is_stderr); }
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
struct RankDied {
    static constexpr Kind kind = Kind::rank_died;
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

struct EndJob {
    static constexpr Kind kind = Kind::end_job;
    int status = 1;

    // Set only by an agent that has no hub. The rank that gets it prints it, and has the launcher end the
    // job.
    std::string text = {};

    void fields(auto& visit) { visit.all(status, text); }
};

} // namespace moor::rpc
