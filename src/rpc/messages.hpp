// The messages that start a job, wire it up and end it. message_kinds.hpp shows who sends each, and to whom.
//
// A step's tasks may run several MPI programs in turn. Each is a *run*, numbered from 1, with its own plan.
#pragma once

#include "os/gpu_access.hpp"
#include "plan/job.hpp"
#include "plan/plan.hpp"
#include "plan/rail.hpp"
#include "plan/shared_settings.hpp"
#include "rpc/connection.hpp"
#include "rpc/step_config.hpp"
#include "slurm/step_identity.hpp"
#include "util/clock.hpp"

namespace moor::rpc {

// The first message on a connection to the hub. It introduces the agent's node.
struct Hello {
    static constexpr Kind kind = Kind::hello;
    std::string node_name;
    std::vector<Rank> ranks;
    Rank size = 0;
    bool can_use_pmix = false;
    std::uint32_t nodes = 1;
    std::string slurm_steps = {}; // if it can use PMIx; see slurm::step_names

    void fields(auto& visit) { visit.all(node_name, ranks, size, can_use_pmix, nodes, slurm_steps); }
};

// The PMI server given to a task that might load another MPI library. See agent/foreign_mpi.hpp.
struct PmiAddress {
    std::uint16_t port = 0; // on loopback; with 0 the library fails by itself
    std::uint32_t id = 0;

    void fields(auto& visit) { visit.all(port, id); }
};

// Sent by a Slurm plugin just before the task's exec.
struct RegisterTask {
    static constexpr Kind kind = Kind::register_task;
    Rank rank = 0;
    bool may_narrow_cpus = false; // the user gave no binding option
    bool wants_pmi = false;       // no other launcher serves the step
    os::GpuAccess gpu_access = {};

    void fields(auto& visit) { visit.all(rank, may_narrow_cpus, wants_pmi, gpu_access); }
};

// The NIC that the agent has assigned to a task.
struct TaskAssignment {
    static constexpr Kind kind = Kind::task_assignment;
    plan::TaskBinding task;
    bool cpus_narrowed = false; // the task must bind itself to `task.cpus`
    PmiAddress pmi = {};

    void fields(auto& visit) { visit.all(task, cpus_narrowed, pmi); }
};

// A rank has called MPI_Init. The probes must run with the rank's environment, which a wrapper script may
// have changed since the agent started.
struct Join {
    static constexpr Kind kind = Kind::join;
    Rank rank = 0;
    os::Environment environment;
    Duration late_after = {};
    Duration link_timeout = {};
    os::GpuAccess gpu_access = {};

    void fields(auto& visit) { visit.all(rank, environment, late_after, link_timeout, gpu_access); }
};

// The node's first rank has joined this run.
struct RequestRun {
    static constexpr Kind kind = Kind::request_run;
    int run = 0;
    Duration late_after = {}; // when to report the ranks that have not joined; zero for never
    bool is_guest = false;    // see guest_protocol.hpp

    void fields(auto& visit) { visit.all(run, late_after, is_guest); }
};

// What rank 0 of a run of guests has for the other ranks.
struct GuestValue {
    static constexpr Kind kind = Kind::guest_value;
    int run = 0;
    std::string text;

    void fields(auto& visit) { visit.all(run, text); }
};

// All agents have reached the hub, so the job's layout is known.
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
    std::string agent_socket = {};
    std::uint64_t spawn_id = 0; // 0 unless the job was spawned
    bool wants_streams = false; // the rank must send Kind::pass_stream
    std::uint64_t host_id = 0;  // see os::host_id_of

    void fields(auto& visit)
    {
        visit.all(job, token, node_name, placement, uses_network, shares_memory, agent_socket, spawn_id,
                  wants_streams, host_id);
    }
};

// The node's ranks that have not called MPI_Init in time.
struct LateRanks {
    static constexpr Kind kind = Kind::late_ranks;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(ranks); }
};

// The hub prints only a run's first warning, because the nodes tend to send the same one.
struct Warning {
    static constexpr Kind kind = Kind::warning;
    std::string text;

    void fields(auto& visit) { visit.all(text); }
};

// The result of the node's survey, from which the hub chooses the network.
struct NodeDescription {
    static constexpr Kind kind = Kind::node_description;
    plan::NodeRecord node;
    plan::SharedSettings settings = {}; // the first local rank's values of the job-wide settings
    bool has_remote_peers = false;      // in other jobs, so even a job on one node needs a network

    // From the first node only.
    std::optional<plan::Policy> policy = {};
    std::vector<plan::Phase> phases = {};
    Duration link_timeout = {};
    slurm::StepIdentity step = {};

    void fields(auto& visit)
    {
        visit.all(node, node.host_id, settings, has_remote_peers, policy, phases, link_timeout, step);
    }
};

// Has the prober open an endpoint on each of these NICs, in place of any earlier ones.
struct OpenEndpoints {
    static constexpr Kind kind = Kind::open_endpoints;
    int round_id = 0; // echoed in the replies, and carried by the probes
    std::string provider;
    std::vector<plan::Nic> nics;

    void fields(auto& visit) { visit.all(round_id, provider, nics); }
};

struct EndpointsOpened {
    static constexpr Kind kind = Kind::endpoints_opened;
    int round_id = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FabricAddress> addresses = {}; // one for each NIC
    std::vector<std::uint8_t> nic_of_rank = {};
    bool link_is_down = false; // if so, that explains the failure
    Duration cpu_wait = {};    // how long the prober waited for a CPU while it loaded
    plan::GpuPath gpu_path = plan::GpuPath::no_gpu;

    void fields(auto& visit)
    {
        visit.all(round_id, failure, addresses, nic_of_rank, link_is_down, cpu_wait, gpu_path);
    }
};

struct ProbeTarget {
    plan::Path path;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(path, address); }
};

// Has the prober test these paths.
struct ProbeRequest {
    static constexpr Kind kind = Kind::probe_request;
    std::vector<ProbeTarget> targets;
    Duration timeout = {};
    bool keeps_retrying = false; // until the timeout, even after a refusal: the path has worked before
    Duration extra_timeout = {}; // for a path that shows signs of life

    void fields(auto& visit) { visit.all(targets, timeout, keeps_retrying, extra_timeout); }
};

struct ProbeResult {
    static constexpr Kind kind = Kind::probe_result;
    int round_id = 0;
    std::optional<plan::FailedTrial> failure = {};
    std::vector<plan::FailedProbe> failed_probes = {};

    void fields(auto& visit) { visit.all(round_id, failure, failed_probes); }
};

// The encoded plan::Plan.
struct CommitPlan {
    static constexpr Kind kind = Kind::commit_plan;
    Encoded image;

    void fields(auto& visit) { visit.all(image); }
};

// A replacement for a rank's planned port, which another program has taken.
struct NewPort {
    static constexpr Kind kind = Kind::new_port;
    std::uint16_t port = 0; // 0 if there is none left

    void fields(auto& visit) { visit.all(port); }
};

// A rank's address, if the plan cannot give it: the provider's addresses are opaque, or the planned port was
// taken.
struct RankAddress {
    Rank rank = 0;
    plan::FabricAddress address;

    void fields(auto& visit) { visit.all(rank, address); }
};

// The endpoints of the sender's ranks are open. It lists only the addresses that differ from the plan.
struct PublishAddresses {
    static constexpr Kind kind = Kind::publish_addresses;
    std::vector<RankAddress> addresses;

    void fields(auto& visit) { visit.all(addresses); }
};

struct AddressTable {
    static constexpr Kind kind = Kind::address_table;
    Encoded image; // see address_table.hpp

    void fields(auto& visit) { visit.all(image); }
};

// Traffic from one rank to another is stuck, so the hub should have the path probed.
struct PathSuspect {
    static constexpr Kind kind = Kind::path_suspect;
    Rank from = 0;
    Rank to = 0;
    bool has_worked = false;

    void fields(auto& visit) { visit.all(from, to, has_worked); }
};

// Identifies a task's standard output or standard error.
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

// Asks the hub to print the text and end the job.
struct Abort {
    static constexpr Kind kind = Kind::abort;
    int status = 1;
    std::string text;

    void fields(auto& visit) { visit.all(status, text); }
};

// A rank's process has exited between MPI_Init and MPI_Finalize.
struct RankDied {
    static constexpr Kind kind = Kind::rank_died;
    Rank rank = 0;

    void fields(auto& visit) { visit.all(rank); }
};

// A task, which may be a rank or a wrapper around one, has exited.
struct TaskEnded {
    static constexpr Kind kind = Kind::task_ended;
    Rank rank = 0;
    std::optional<int> wait_status;
    int last_run = 0; // the last run that the task joined

    void fields(auto& visit) { visit.all(rank, wait_status, last_run); }
};

// A line for the system log, which only the launcher's hub writes. Other hubs may be inside a container.
struct LogRecord {
    static constexpr Kind kind = Kind::log_record;
    std::string line;

    void fields(auto& visit) { visit.all(line); }
};

// The job is over, and every rank must exit with this status.
struct EndJob {
    static constexpr Kind kind = Kind::end_job;
    int status = 1;

    // Set only by an agent that has lost its hub. The rank that receives the text prints it, and has the
    // launcher end the job.
    std::string text = {};

    void fields(auto& visit) { visit.all(status, text); }
};

} // namespace moor::rpc
