// The agent's side of spawning and of published names. It relays spawn messages between local clients and the
// hub, and has the fork server start the hubs and agents of child jobs. See rpc/spawn_messages.hpp.
#pragma once

#include "agent/fork_server.hpp"
#include "agent/local_listener.hpp"
#include "agent/local_ranks.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/spawn_messages.hpp"

#include <set>

namespace moor::agent {

class SpawnService {
public:
    SpawnService(os::EventLoop& loop, std::shared_ptr<ForkServer>& fork_server,
                 const rpc::AgentConfig& config, rpc::HubConnection& hub, const LocalRanks& ranks);
    SpawnService(const SpawnService&) = delete;

    // Takes over a new connection, whose first message was `message`. It serves only ranks.
    void add_client(LocalListener::Client caller, const rpc::SpawnMessage& message);

    // Call it for every message from the hub. It ignores those that it does not need.
    void on_hub_message(const rpc::Frame& frame);

    // Lets go of the fork servers, which then kill what is left.
    void end_child_jobs();

private:
    // A rank, or a child job's hub, which multiplexes the RPCs of its own ranks.
    struct Client {
        std::unique_ptr<rpc::AsyncConnection> connection;
        std::set<rpc::RpcId> rpc_ids = {};
        rpc::RpcId spawn_id = 0;   // of the child job; 0 for a rank
        bool has_reported = false; // the hub has sent the child job's outcome
        bool is_in_container = false;
        int run = 0; // of a rank
        pid_t pid = 0;
        std::unique_ptr<ForkServer::Child> hub_process = {};
    };
    using Clients = std::list<Client>;

    struct ChildAgent {
        std::unique_ptr<ForkServer::Child> process;
        os::Descriptor error_file; // only for mpiexec, when it starts the agents on new hosts
    };

    rpc::AsyncConnection::Handlers handlers_for(Clients::iterator client);
    void forward_to_hub(Client& client, rpc::SpawnMessage message);
    void prepare_spawn(Client& client, rpc::spawn::SpawnJob& spawn);
    void remove_client(Clients::iterator client);

    void on_spawn_message(const rpc::SpawnMessage& message);
    void start_child_hub(rpc::RpcId spawn_id, const rpc::spawn::StartHub& request);
    void start_child_agent(rpc::RpcId spawn_id, const rpc::spawn::StartAgents& request);
    void start_remote_spawn(const rpc::DaemonStarter& start, const rpc::RemoteSpawnConfig& remote,
                            os::Descriptor& error_file) const;
    ForkServer& fork_server() const;
    void require_container(const std::string& node_name, bool is_new_host) const;
    void end_child_job(rpc::RpcId spawn_id);

    rpc::AgentConfig child_config(rpc::RpcId spawn_id, const rpc::spawn::StartAgents& request) const;
    os::Environment child_environment(const rpc::spawn::StartAgents& request) const;
    void put_fastest_rails_last(std::vector<IpAddress>& addresses) const;
    void restrict_to_own_network(rpc::NetworkOptions& options, bool is_on_new_hosts) const;
    int job_stream(int number) const;

    os::EventLoop& loop_;
    std::shared_ptr<ForkServer>& fork_server_;
    const rpc::AgentConfig& config_;
    rpc::HubConnection& hub_;
    const LocalRanks& ranks_;
    NodeId node_ = {};
    Encoded committed_plan_; // the body of CommitPlan; empty if the run has no plan
    Clients clients_;
    std::map<rpc::RpcId, Client*> routes_; // where the replies of each open RPC go
    std::multimap<rpc::RpcId, ChildAgent> agents_;
};

// Applies the resource limits and the CPUs that a child job inherits. Call it before constructing the Agent.
void apply_spawn_info(const rpc::SpawnInfo& info);

} // namespace moor::agent
