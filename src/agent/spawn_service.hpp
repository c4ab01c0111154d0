// The agent's part in a family: it passes ranks' posts to the hub and back, and starts the hubs and the
// agents of broods. Those are its own children, so they stay in the job's cgroup. See
// rpc/spawn_messages.hpp.
#pragma once

#include "agent/children.hpp"
#include "agent/local_ranks.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/spawn_messages.hpp"

#include <set>

namespace moor::agent {

class SpawnService {
public:
    SpawnService(os::EventLoop& loop, Children& children, const rpc::AgentConfig& brief,
                 rpc::HubConnection& hub, const LocalRanks& slots);
    SpawnService(const SpawnService&) = delete;

    // Takes over a visitor whose first words were this post.
    void take_caller(std::unique_ptr<rpc::AsyncConnection> line, const rpc::SpawnMessage& post);

    // It is given all that the hub says.
    void hear_hub(const rpc::Frame& frame);

private:
    // A rank, or the hub of a brood, which speaks for many.
    struct Caller {
        std::unique_ptr<rpc::AsyncConnection> line;
        std::set<rpc::RpcId> threads = {};
        rpc::RpcId brood = 0;
        bool has_reported = false; // the brood's outcome
    };
    using Callers = std::list<Caller>;

    struct BroodAgent {
        os::Process process;
        os::EventLoop::Registration watch;
        os::Descriptor trouble; // for an envoy, which stands for the agents on other hosts
    };

    rpc::AsyncConnection::Handlers handlers_for(Callers::iterator caller);
    void pass_up(Caller& caller, rpc::SpawnMessage post);
    void part_with(Callers::iterator caller);

    void obey(const rpc::SpawnMessage& post);
    void open_hub(rpc::RpcId brood, const rpc::spawn::StartHub& order);
    void start_agent(rpc::RpcId brood, const rpc::spawn::StartAgents& order);
    pid_t send_envoy(const rpc::RemoteSpawnConfig& envoy, os::Descriptor& trouble) const;
    void dismiss(rpc::RpcId brood);

    rpc::AgentConfig brief_for(rpc::RpcId brood, const rpc::spawn::StartAgents& order) const;
    os::Environment environment_for(const rpc::spawn::StartAgents& order) const;
    void follow_plan(rpc::NetworkOptions& wishes, bool is_elsewhere) const;
    int stream(int number) const;

    os::EventLoop& loop_;
    Children& children_;
    const rpc::AgentConfig& brief_;
    rpc::HubConnection& hub_;
    const LocalRanks& slots_;
    NodeId node_ = {};
    Encoded commit_; // the hub's message with the plan, if there is one
    Callers callers_;
    std::map<rpc::RpcId, Caller*> routes_;
    std::multimap<rpc::RpcId, BroodAgent> agents_;
};

// For a brood's agent, before it starts: takes on the limits and the CPUs of the family.
void enter_family(const rpc::SpawnInfo& lineage);

} // namespace moor::agent
