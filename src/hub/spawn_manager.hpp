// Serves MPI_Comm_spawn. The root hub places all child jobs of its job tree, has agents start them, and
// follows them to their end. A child job's hub only forwards. See rpc/spawn_messages.hpp for the protocol.
#pragma once

#include "diagnose/hang_report.hpp"
#include "hub/agent_table.hpp"
#include "hub/host_pool.hpp"
#include "hub/name_service.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/spawn_messages.hpp"

#include <functional>
#include <map>
#include <optional>
#include <set>

namespace moor::hub {

class SpawnManager {
public:
    struct Handlers {
        std::function<void(int status, const std::string& text)> failed; // an established child job
        std::function<void(const rpc::TaskEnded&)> task_failed; // a child's task, after its MPI_Finalize
    };

    SpawnManager(os::EventLoop& loop, AgentTable& agents, Handlers handlers);
    SpawnManager(const SpawnManager&) = delete;

    // For the hub of a child job, which sends every message on towards the root hub.
    void forward_to_parent(std::function<void(const rpc::SpawnMessage&)> send_to_parent)
    {
        send_to_parent_ = std::move(send_to_parent);
    }

    void receive(NodeId node, rpc::SpawnMessage message);

    // Sends the message to the agent from which its RPC id came.
    void reply(const rpc::SpawnMessage& message);

    // All ranks of this hub's own job are blocked.
    void on_hang(const rpc::Hang& hang);

    // Whether the ranks of this hub's own job have all finalized, so that they take no part in a hang.
    void set_finalized(bool has_finalized);

    // The child jobs that this node's agent had started have gone with it.
    void on_agent_left(NodeId node);

private:
    // A spawn that waits for the slots of jobs that are about to end.
    struct DeferredSpawn {
        rpc::spawn::SpawnJob spawn;
        os::EventLoop::Registration deadline = {};
    };

    // A child job is known by its spawn id: the RPC id of the rank that asked for it.
    struct ChildJob {
        rpc::spawn::SpawnJob spawn;
        std::string program;
        HostPool::Layout layout = {};
        NodeId hub_node = {};
        std::optional<JobId> job = {};
        rpc::RpcId rank0_rpc_id = 0;
        int final_payloads = 0;      // one comes from the parent, and one from the child
        bool is_established = false; // from then on, its failure ends the job tree and not just the spawn
        std::size_t agents = 0;      // still running
        std::optional<rpc::spawn::ChildOutcome> outcome = {};
        os::EventLoop::Registration deadline = {};
    };

    void handle(rpc::RpcId id, rpc::spawn::SpawnJob spawn);
    void handle(rpc::RpcId id, const rpc::spawn::HubStarted& started);
    void handle(rpc::RpcId id, const rpc::spawn::ChildReady& ready);
    void handle(rpc::RpcId id, const rpc::spawn::Payload& payload);
    void handle(rpc::RpcId id, const rpc::spawn::AgentEnded& ended);
    void handle(rpc::RpcId id, const rpc::spawn::ChildOutcome& outcome);
    void handle(rpc::RpcId id, const rpc::spawn::CloseRpc& close);
    void handle(rpc::RpcId id, rpc::spawn::NameRequest name);
    void handle(rpc::RpcId id, const rpc::Hang& hang);
    void handle(rpc::RpcId /*id*/, const auto& /*only_for_agents*/) {}

    void create_host_pool(const std::vector<rpc::HostSlots>& launcher_hosts);
    void place(rpc::RpcId id, bool may_wait);
    void start(rpc::RpcId id, rpc::spawn::SpawnJob spawn, HostPool::Layout layout);
    void announce_children();
    ChildJob* find(rpc::RpcId id);
    void act_on_outcome(rpc::RpcId id);
    void fail_child(rpc::RpcId id, int status, const std::string& cause);
    void remove_child(rpc::RpcId id);

    os::EventLoop& loop_;
    AgentTable& agents_;
    Handlers handlers_;
    std::function<void(const rpc::SpawnMessage&)> send_to_parent_;
    std::map<rpc::RpcId, NodeId> origins_; // where replies go
    std::optional<HostPool> hosts_;        // from the first spawn on
    std::set<NodeId> departed_nodes_;
    std::map<rpc::RpcId, DeferredSpawn> deferred_;
    std::map<rpc::RpcId, ChildJob> children_;
    std::map<rpc::RpcId, rpc::RpcId> spawn_id_of_; // by the RPC id of the child's rank 0
    NameService name_service_;
    diagnose::JobTreeHangs hangs_;
    bool has_finalized_ = false;
    rpc::SpawnedJobs announced_;
};

} // namespace moor::hub
