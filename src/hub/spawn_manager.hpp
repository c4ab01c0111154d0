// The first job's hub as the head of its family: it places broods, follows their lives, and keeps the
// published names. See rpc/spawn_messages.hpp.
#pragma once

#include "diagnose/hang_report.hpp"
#include "hub/agent_table.hpp"
#include "hub/host_pool.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/spawn_messages.hpp"

#include <map>
#include <set>

namespace moor::hub {

class SpawnManager {
public:
    struct Handlers {
        std::function<void(int status, const std::string& text)> failed;
        std::function<void(const rpc::TaskEnded&)> task_failed; // after its MPI_Finalize
    };

    SpawnManager(os::EventLoop& loop, AgentTable& roster, Handlers handlers);
    SpawnManager(const SpawnManager&) = delete;

    // Makes this a brood's hub, which decides nothing.
    void defer_to(std::function<void(const rpc::SpawnMessage&)> elder) { elder_ = std::move(elder); }

    void receive(NodeId node, rpc::SpawnMessage post);
    void answer(const rpc::SpawnMessage& post);

    // All ranks of this hub's own job are blocked.
    void note(const rpc::Hang& standstill);

    // Whether the ranks of this hub's own job have all finalized, so that they take no part in a hang.
    void set_finalized(bool has_finalized);

    // That node's agent has gone, and with it whatever it had started.
    void part_with(NodeId node);

private:
    // A spawn that waits for the slots of jobs that are about to end.
    struct Deferred {
        rpc::spawn::SpawnJob spawn;
        os::EventLoop::Registration deadline = {};
    };

    struct ChildJob {
        rpc::spawn::SpawnJob spawn;
        std::string title;
        HostPool::Layout layout = {};
        NodeId midwife = {}; // where its hub is
        std::optional<JobId> job = {};
        rpc::RpcId child = 0;
        int last_letters = 0;
        bool is_established = false;
        std::size_t agents = 0;
        std::optional<rpc::spawn::ChildOutcome> outcome = {};
        os::EventLoop::Registration deadline = {};
    };

    void hear(rpc::RpcId thread, rpc::spawn::SpawnJob spawn);
    void hear(rpc::RpcId thread, const rpc::spawn::HubStarted& opened);
    void hear(rpc::RpcId thread, const rpc::spawn::ChildReady& arrival);
    void hear(rpc::RpcId thread, const rpc::spawn::Payload& letter);
    void hear(rpc::RpcId thread, const rpc::spawn::AgentEnded& ended);
    void hear(rpc::RpcId thread, const rpc::spawn::ChildOutcome& outcome);
    void hear(rpc::RpcId thread, const rpc::spawn::CloseRpc& hangup);
    void hear(rpc::RpcId thread, rpc::spawn::NameRequest name);
    void hear(rpc::RpcId thread, const rpc::Hang& standstill);
    void hear(rpc::RpcId /*thread*/, const auto& /*only_for_agents*/) {}

    void list_hosts(const std::vector<rpc::HostSlots>& offered);
    void place(rpc::RpcId thread, bool may_wait);
    void start(rpc::RpcId thread, rpc::spawn::SpawnJob spawn, HostPool::Layout layout);
    void announce_broods();
    ChildJob* find(rpc::RpcId thread);
    void review(rpc::RpcId thread);
    void abandon(rpc::RpcId thread, int status, const std::string& cause);
    void forget(rpc::RpcId thread);

    os::EventLoop& loop_;
    AgentTable& agents_;
    Handlers handlers_;
    std::function<void(const rpc::SpawnMessage&)> elder_;
    std::map<rpc::RpcId, NodeId> origins_;
    std::optional<HostPool> hosts_; // from the first spawn on
    std::set<NodeId> gone_;
    std::map<rpc::RpcId, Deferred> deferred_;
    std::map<rpc::RpcId, ChildJob> children_;
    std::map<rpc::RpcId, rpc::RpcId> parents_; // by the thread of a brood's rank 0
    std::map<std::string, std::string> names_;
    diagnose::JobTreeHangs standstills_;
    bool has_finalized_ = false;
    rpc::SpawnedJobs announced_;
};

} // namespace moor::hub
