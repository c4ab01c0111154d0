// What is said about spawning and published names.
//
// A *family* is a launched job and its *broods*, the jobs that it and they have spawned. The first job's hub
// decides for them all. A rank posts to its own agent, and a brood's hub passes posts on to the agent that
// started it. Each hop remembers where a thread came from, so that answers find their way back.
#pragma once

#include "rpc/wait_messages.hpp"

namespace moor::rpc {

// Random. A brood goes by the thread of the rank that asked for it.
using RpcId = std::uint64_t;

namespace spawn {

struct NamedHost {
    std::string name;
    Rank count = 1;
    Rank max_slots = 0; // max_slots, if it was given

    void fields(auto& visit) { visit.all(name, count, max_slots); }
};

// What the info keys of one program ask for.
struct PlacementKeys {
    enum class Numbering : std::uint8_t { as_placed, by_host, round_robin };

    std::vector<NamedHost> hosts = {}; // none for all of the job's
    bool follows_list = false;         // if not, their order and their counts mean nothing
    bool may_name_new_hosts = false;
    std::vector<NamedHost> added = {}; // to the job's hosts, for later spawns too
    Rank per_host = 0;
    bool maps_by_host = false;
    bool oversubscribes = false;
    Numbering numbering = Numbering::as_placed;
    std::vector<Rank> soft_counts = {}; // ascending; none if it must have all its ranks

    void fields(auto& visit)
    {
        visit.all(hosts, follows_list, may_name_new_hosts, added, per_host, maps_by_host, oversubscribes,
                  numbering, soft_counts);
    }
};

// From the root of MPI_Comm_spawn. Once the brood has come, it is answered with a Letter that holds each
// program's number of ranks.
struct SpawnJob {
    std::vector<Program> programs;
    std::vector<PlacementKeys> placements; // for each program
    Binding binding = {Binding::Mode::none};
    std::string root_node;
    os::Environment environment;
    std::vector<os::ResourceLimit> limits;
    Duration late_after = {};
    std::vector<JobId> disconnected_jobs =
        {}; // from which the root has just parted, so that they may be about to end
    std::vector<HostSlots> launcher_hosts = {}; // by the first job's launcher; its agent fills them in

    void fields(auto& visit)
    {
        visit.all(programs, placements, binding, root_node, environment, limits, late_after,
                  disconnected_jobs, launcher_hosts);
    }
};

// For how long a job counts as just released, and for how long a spawn waits for its slots.
constexpr Duration slot_release_timeout = std::chrono::seconds(3);

// From a brood's rank 0.
struct ChildReady {
    RpcId spawn_id = 0;
    JobId job = {};

    void fields(auto& visit) { visit.all(spawn_id, job); }
};

// Between those two. From the last on, a failure of the brood is a failure of the family.
struct Payload {
    Encoded bytes;
    bool is_last = false;

    void fields(auto& visit) { visit.all(bytes, is_last); }
};

struct NameRequest {
    enum class Action : std::uint8_t { publish, look_up, unpublish } action = Action::look_up;
    std::string service;
    std::string port; // also the answer

    void fields(auto& visit) { visit.all(action, service, port); }
};

struct Refusal {
    std::string cause;

    void fields(auto& visit) { visit.all(cause); }
};

// The rank has closed the thread, or has died.
struct CloseRpc {
    void fields(auto& /*visit*/) {}
};

// To one agent: start the brood's hub.
struct StartHub {
    bool spans_nodes = false;
    os::Environment environment;

    void fields(auto& visit) { visit.all(spans_nodes, environment); }
};

struct HubStarted {
    HubContact hub_contact;

    void fields(auto& visit) { visit.all(hub_contact); }
};

// To an agent: start the brood's agent for its own node, or those for all hosts where the family has none.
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

struct AgentEnded {
    std::string node_name;
    std::string ending;

    void fields(auto& visit) { visit.all(node_name, ending); }
};

// From the brood's hub, at once if it ends the brood, and otherwise when its agents have gone.
struct ChildOutcome {
    bool was_ended = false;
    int status = 0;
    std::string text = {};
    std::optional<TaskEnded> first_failure = {};

    void fields(auto& visit) { visit.all(was_ended, status, text, first_failure); }
};

// To every agent: end whatever is left of the brood.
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
