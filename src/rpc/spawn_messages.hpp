// The messages for MPI_Comm_spawn and for the name service.
//
// A *job tree* is a launched job and all the *child jobs* that it and they have spawned. The launched job's
// hub is the *root hub*, which makes every decision. A rank sends a SpawnMessage to its own agent, and a
// child job's hub forwards it to the agent that started that hub. Each hop remembers where an RPC id came
// from, and routes the replies back the same way.
#pragma once

#include "rpc/wait_messages.hpp"

namespace moor::rpc {

// A random id for one exchange of messages. A child job's *spawn id* is the RPC id of the request that
// spawned it.
using RpcId = std::uint64_t;

namespace spawn {

struct NamedHost {
    std::string name;
    Rank count = 1;
    Rank max_slots = 0; // 0 if it was not given

    void fields(auto& visit) { visit.all(name, count, max_slots); }
};

// Where one program's ranks are to run, from its info keys.
struct PlacementKeys {
    enum class Numbering : std::uint8_t { as_placed, by_host, round_robin };

    std::vector<NamedHost> hosts = {}; // empty for all of the job's hosts
    bool follows_list = false;         // if not, the order and the counts of `hosts` are ignored
    bool may_name_new_hosts = false;
    std::vector<NamedHost> added = {}; // hosts that the job keeps for later spawns too
    Rank per_host = 0;
    bool maps_by_host = false;
    bool oversubscribes = false;
    Numbering numbering = Numbering::as_placed;
    std::vector<Rank> soft_counts = {}; // the "soft" key, ascending; empty if all ranks are required

    void fields(auto& visit)
    {
        visit.all(hosts, follows_list, may_name_new_hosts, added, per_host, maps_by_host, oversubscribes,
                  numbering, soft_counts);
    }
};

// From the root of MPI_Comm_spawn. When the child job is ready, the reply is a Payload with each program's
// number of ranks.
struct SpawnJob {
    std::vector<Program> programs;
    std::vector<PlacementKeys> placements; // for each program
    Binding binding = {Binding::Mode::none};
    std::string root_node;
    os::Environment environment;
    std::vector<os::ResourceLimit> limits;
    Duration late_after = {};
    std::vector<JobId> disconnected_jobs = {};  // recently, so their slots may soon be free
    std::vector<HostSlots> launcher_hosts = {}; // filled in by the launched job's agent
    bool is_from_container = false;             // so is this; the children must then run in one too

    void fields(auto& visit)
    {
        visit.all(programs, placements, binding, root_node, environment, limits, late_after,
                  disconnected_jobs, launcher_hosts, is_from_container);
    }
};

// How long a job counts as recently disconnected, and how long a spawn waits for that job's slots.
constexpr Duration slot_release_timeout = std::chrono::seconds(3);

// From a child job's rank 0, in MPI_Init.
struct ChildReady {
    RpcId spawn_id = 0;
    JobId job = {};

    void fields(auto& visit) { visit.all(spawn_id, job); }
};

// Wire-up data between the root of the spawn and the child job's rank 0. Once both have sent their last
// payload, the spawn has succeeded, and a failure of the child job ends the whole job tree.
struct Payload {
    Encoded bytes;
    bool is_last = false;

    void fields(auto& visit) { visit.all(bytes, is_last); }
};

// MPI_Publish_name, MPI_Lookup_name or MPI_Unpublish_name. The reply is the same struct, or a Refusal.
struct NameRequest {
    enum class Action : std::uint8_t { publish, look_up, unpublish } action = Action::look_up;
    std::string service;
    std::string port; // the MPI port's name; a look-up's reply fills it in

    void fields(auto& visit) { visit.all(action, service, port); }
};

struct Refusal {
    std::string cause;

    void fields(auto& visit) { visit.all(cause); }
};

// The rank has finished with this RPC id, or has died.
struct CloseRpc {
    void fields(auto& /*visit*/) {}
};

// From the root hub to one agent: start the child job's hub.
struct StartHub {
    bool spans_nodes = false;
    os::Environment environment;
    bool is_from_container = false;

    void fields(auto& visit) { visit.all(spans_nodes, environment, is_from_container); }
};

struct HubStarted {
    HubContact hub_contact;

    void fields(auto& visit) { visit.all(hub_contact); }
};

// From the root hub to an agent: start the child job's agent on your node. With `is_on_new_hosts`, start its
// agents on all the hosts where the job tree has none.
struct StartAgents {
    SpawnJob spawn;
    HubContact hub_contact;
    std::vector<NodeRanks> node_ranks;
    std::uint32_t nodes = 1;
    bool is_on_new_hosts = false;
    bool has_remote_peers = false;

    void fields(auto& visit)
    {
        visit.all(spawn, hub_contact, node_ranks, nodes, is_on_new_hosts, has_remote_peers);
    }
};

// One of the child job's agents has exited.
struct AgentEnded {
    std::string node_name;
    std::string ending; // see os::describe_wait_status

    void fields(auto& visit) { visit.all(node_name, ending); }
};

// From the child job's hub: at once if it ends that job, and otherwise when all of its agents have exited.
struct ChildOutcome {
    bool was_ended = false;
    int status = 0;
    std::string text = {};
    std::optional<TaskEnded> first_failure = {};

    void fields(auto& visit) { visit.all(was_ended, status, text, first_failure); }
};

// From the root hub to the agents: kill whatever is left of the child job.
struct EndChild {
    void fields(auto& /*visit*/) {}
};

} // namespace spawn

struct SpawnMessage {
    static constexpr Kind kind = Kind::spawn_message;
    RpcId rpc_id = 0;
    std::variant<spawn::SpawnJob, spawn::ChildReady, spawn::Payload, spawn::NameRequest, spawn::Refusal,
                 spawn::CloseRpc, spawn::StartHub, spawn::HubStarted, spawn::StartAgents, spawn::AgentEnded,
                 spawn::ChildOutcome, spawn::EndChild, Hang>
        body;

    void fields(auto& visit) { visit.all(rpc_id, body); }
};

} // namespace moor::rpc
