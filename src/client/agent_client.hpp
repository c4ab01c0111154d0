// The membership of a rank that has an agent.
#pragma once

#include "client/job_client.hpp"
#include "client/pmix.hpp"
#include "os/mapping.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/failover_messages.hpp"

#include <mutex>

namespace moor::client {

// What a rank holds of its launcher.
struct Launcher {
    bool offers_pmix = false;
    std::unique_ptr<ProcessManager> manager = {}; // once it has been needed
    int application = 0;
    Rank universe = 0;
    std::string slurm_step = {};
    os::Descriptor claim = {};        // on the rank, against the programs that this one runs
    os::Descriptor hub_lifeline = {}; // if this rank started the hub
    bool is_expendable = false;       // the end of the job is an Error, and the process goes on

    // Has the launcher end the job. Without PMIx or PMI-1, that is a last resort: it loses the status.
    void abort(int status, bool last_resort) noexcept;

    // For a rank that exits because the hub has ended the job.
    void follow(int status) noexcept;
};

// While it lasts, libfabric cannot see its own selectors, which could rule out what the plan has chosen.
class HiddenFilters {
public:
    HiddenFilters();
    HiddenFilters(const HiddenFilters&) = delete;
    ~HiddenFilters();

private:
    std::vector<std::pair<const char*, std::string>> values_;
};

class AgentClient final : public JobClient {
public:
    // Null if the ranks are to regroup. Otherwise it takes over the launcher.
    static std::unique_ptr<AgentClient> join(os::Descriptor agent, Rank rank, Launcher& launcher);

    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank rank) const override { return welcome_.placement.location_of(rank).node; }
    std::string node_name(NodeId node) const override;
    std::vector<std::uint64_t> host_ids() const override;
    const std::vector<Rank>& local_ranks() const override { return neighbours_; }
    os::Descriptor take_shared_memory() override { return std::move(shared_memory_); }
    bool uses_network() const override { return welcome_.uses_network; }
    std::vector<plan::Rail> await_rails() override;
    plan::FabricAddress next_address() override;
    void publish_address(const plan::FabricAddress& address) override;
    plan::FabricAddress address_of(Rank rank) const override;
    void report_suspect_path(Rank rank, bool has_worked) override;
    void poll_agent() override;
    void send_to_agent(const rpc::Packet& packet) override { send(packet); }
    bool take_state_query() override { return std::exchange(is_in_census_, false); }
    std::string network_failure() const override { return severance_; }
    void enter_fence() override;
    bool await_fence(Duration patience) override;
    void go_idle() override;
    const std::set<Rank>& exited_ranks() const override { return exited_ranks_; }
    bool must_await_spawned_jobs() override;
    int await_spawned_jobs() override;
    void rejoin() override;
    [[noreturn]] void abort(int status, std::string_view message) override;

    // Valid after `await_rails`. 0 if the rail has no IP address.
    std::uint16_t probe_port() const;

    // Valid after `announce`. Null unless the job has several rails.
    rpc::FailoverClient* failover_client() { return rail_line_ ? &*rail_line_ : nullptr; }

private:
    AgentClient(os::Descriptor agent, Launcher launcher);

    void send(const rpc::Packet& packet);
    std::optional<rpc::Frame> receive(Duration patience);
    rpc::Frame await(rpc::Kind kind);
    [[noreturn]] void obey(const rpc::EndJob& end);
    plan::Nic own_lane() const;

    std::mutex mutex_; // guards the connection, for `abort`
    rpc::BlockingConnection agent_;
    Launcher launcher_;
    Identity identity_;
    rpc::JoinReply welcome_;
    std::vector<Rank> neighbours_;
    os::Descriptor shared_memory_;
    os::Mapping plan_image_;
    std::optional<plan::Plan> plan_;
    os::Mapping directory_;
    std::optional<rpc::FailoverClient> rail_line_;
    std::optional<HiddenFilters> hidden_filters_; // until the endpoint is open
    bool released_ = false;
    std::set<Rank> exited_ranks_;
    rpc::SpawnedJobs spawned_jobs_;
    bool is_in_census_ = false;
    std::string severance_;
};

// Ends a rank whose job has ended. Its buffered output is kept; its exit handlers might call MPI.
[[noreturn]] void exit_rank(int status);

} // namespace moor::client
