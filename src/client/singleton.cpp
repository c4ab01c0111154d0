#include "client/singleton.hpp"

#include "client/agent_client.hpp"
#include "os/host.hpp"
#include "os/random.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/log.hpp"

namespace moor::client {
namespace {

// A singleton that needs no network runs without a hub or an agent.
class AgentlessClient final : public JobClient {
public:
    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank) const override { return {}; }
    std::string node_name(NodeId) const override { return os::own_host_name(); }
    std::vector<std::uint64_t> host_ids() const override { return {os::host_id_of(os::own_host_name())}; }
    const std::vector<Rank>& local_ranks() const override { return local_ranks_; }
    os::Descriptor take_shared_memory() override { return {}; }
    bool uses_network() const override { return false; }
    std::vector<plan::Rail> await_rails() override { return {}; }
    plan::FabricAddress next_address() override { return {}; }
    void publish_address(const plan::FabricAddress&) override {}
    plan::FabricAddress address_of(Rank) const override { return {}; }
    void report_suspect_path(Rank, bool) override {}
    void poll_agent() override {}
    void enter_fence() override {}
    bool await_fence(Duration) override { return true; }
    void rejoin() override {}

    [[noreturn]] void abort(int status, std::string_view message) override
    {
        report(message);
        exit_rank(status);
    }

private:
    Identity identity_ = {JobId{os::random_number()},
                          0,
                          1,
                          0,
                          os::random_number(),
                          slurm::default_universe(os::own_environment(), 1)};
    std::vector<Rank> local_ranks_ = {0};
};

} // namespace

std::unique_ptr<JobClient> join_as_singleton(const rpc::NetworkOptions& options,
                                             const os::Environment& environment)
{
    const plan::Policy policy = options.policy(environment);
    if (policy.shared_memory && policy.explain == plan::Explain::off && policy.errors.empty()) {
        for (const std::string& warning : policy.warnings) {
            report(warning);
        }
        return std::make_unique<AgentlessClient>();
    }
    return start_singleton_job(options);
}

std::unique_ptr<JobClient> start_singleton_job(const rpc::NetworkOptions& options,
                                               rpc::SpawnInfo::NetworkScope scope)
{
    rpc::HubProcess hub = rpc::start_hub(rpc::CallerLocation::library, std::nullopt);
    rpc::AgentConfig config = {hub.contact, hub.contact.agent_socket(), os::own_host_name(), {0}, 1, 1,
                               options,     os::own_environment()};
    config.spawn_info.network_scope = scope;
    Launcher launcher = {.universe = slurm::default_universe(config.environment, 1),
                         .starter_socket = std::move(hub.starter_socket),
                         .survives_job = scope != rpc::SpawnInfo::NetworkScope::own_job};
    return AgentClient::join(rpc::connect_or_start_agent(rpc::CallerLocation::library, config), 0, launcher);
}

} // namespace moor::client
