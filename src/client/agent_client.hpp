// The JobClient of a rank that has an agent.
#pragma once

#include "client/fabric_environment.hpp"
#include "client/job_client.hpp"
#include "client/launcher.hpp"
#include "os/mapping.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/failover_messages.hpp"

#include <deque>
#include <mutex>

namespace moor::client {

class AgentClient final : public JobClient {
public:
    // Returns null if the ranks must start again through PMIx. Otherwise it moves `launcher` into the client.
    static std::unique_ptr<AgentClient> join(os::Descriptor agent, Rank rank, Launcher& launcher);

    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank rank) const override { return join_reply_.placement.location_of(rank).node; }
    std::string node_name(NodeId node) const override;
    std::vector<std::uint64_t> host_ids() const override;
    const std::vector<Rank>& local_ranks() const override { return local_ranks_; }
    os::Descriptor take_shared_memory() override { return std::move(shared_memory_); }
    bool uses_network() const override { return join_reply_.uses_network; }
    std::vector<plan::Rail> await_rails() override;
    plan::FabricAddress next_address() override;
    void publish_address(const plan::FabricAddress& address) override;
    plan::FabricAddress address_of(Rank rank) const override;
    void report_suspect_path(Rank rank, bool has_worked) override;
    void poll_agent() override;
    void send_to_agent(const rpc::Packet& packet) override { send(packet); }
    bool take_state_query() override { return std::exchange(has_state_query_, false); }
    std::string network_failure() const override { return network_failure_; }
    void enter_fence() override;
    bool await_fence(Duration timeout) override;
    void go_idle() override;
    const std::set<Rank>& exited_ranks() const override { return exited_ranks_; }
    bool must_await_spawned_jobs() override;
    int await_spawned_jobs() override;
    void rejoin() override;
    [[noreturn]] void abort(int status, std::string_view message) override;

    // Valid after `await_rails`. 0 if the rail has no IP address.
    std::uint16_t probe_port() const;

    // For repairing paths. These are valid after `publish_address`.
    std::shared_ptr<const os::Mapping> plan_image() const { return plan_image_; }
    plan::Routing first_advice() const { return first_advice_.value_or(plan::Routing()); }
    const plan::Routing& latest_advice() const { return latest_advice_; }
    std::optional<Encoded> take_relayed_signal();

    // They do nothing once the agent has gone, which it may after the fence. Otherwise a wait reports that.
    void poll_while_running();
    void send_while_running(const rpc::Packet& packet);

private:
    AgentClient(os::Descriptor agent, Launcher launcher);

    void send(const rpc::Packet& packet);
    std::optional<rpc::Frame> receive(Duration timeout);
    rpc::Frame await(rpc::Kind kind);
    [[noreturn]] void exit_with_job(const rpc::EndJob& end);
    plan::Nic own_nic() const;

    std::mutex mutex_; // guards the connection, for `abort`
    rpc::BlockingConnection agent_;
    Launcher launcher_;
    Identity identity_;
    rpc::JoinReply join_reply_;
    std::vector<Rank> local_ranks_;
    os::Descriptor shared_memory_;
    std::shared_ptr<const os::Mapping> plan_image_;
    std::optional<plan::Plan> plan_;
    os::Mapping address_table_;
    std::optional<plan::Routing> first_advice_;
    plan::Routing latest_advice_;
    std::deque<Encoded> relayed_signals_;
    std::optional<HiddenFilters> hidden_filters_; // until the endpoint is open
    bool is_fence_complete_ = false;
    std::set<Rank> exited_ranks_;
    rpc::SpawnedJobs spawned_jobs_;
    bool has_state_query_ = false;
    std::string network_failure_;
};

} // namespace moor::client
