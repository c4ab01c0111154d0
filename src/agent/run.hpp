// One run (one MPI program) on this node, from MPI_Init to MPI_Finalize. It creates the shared memory,
// describes the node to the hub, drives the probers, and passes the plan to the ranks.
#pragma once

#include "agent/failover_relay.hpp"
#include "agent/finalize_fence.hpp"
#include "agent/link_monitor.hpp"
#include "agent/local_ranks.hpp"
#include "agent/port_allocator.hpp"
#include "agent/prober_manager.hpp"
#include "agent/rank_status.hpp"

namespace moor::agent {

// The parts of the agent that outlive a run.
struct AgentContext {
    os::EventLoop& loop;
    std::shared_ptr<ForkServer>& fork_server; // the latest
    const rpc::AgentConfig& config;
    rpc::HubConnection& hub;
    LocalRanks& ranks;
    const std::vector<plan::TaskBinding>& assignments;
    PortAllocator& ports;
};

class Run {
public:
    Run(AgentContext context, rpc::BeginRun begin);
    Run(const Run&) = delete;

    int number() const { return begin_.request.run; }

    // Replies to a waiting rank's Join. The first rank's environment and container are taken for the whole
    // node.
    void admit(LocalRank& local);

    void on_rank_message(LocalRank& local, const rpc::Frame& frame);
    void on_hub_message(const rpc::Frame& frame);

    // The rank's task or MPI process has exited, or has closed its connection.
    void on_process_exit(LocalRank& local) { fence_.on_process_exit(local); }

private:
    void prepare(LocalRank& local, const rpc::Join& first);
    plan::SharedSettings shared_settings(const rpc::Join& request, settings::Scope scope) const;
    bool accepts_policy(const plan::Policy& policy);
    bool accepts_settings(const rpc::Join& later);
    void compare_selection(Rank rank, const plan::Policy& own);
    void report_late();
    void complete_description(const ProviderListing& listing);
    void send_description_if_ready();
    std::vector<plan::TaskBinding> tasks() const;
    void publish_addresses(rpc::PublishAddresses request);
    void open_endpoints(const rpc::OpenEndpoints& request);
    void close_trial_endpoints(std::function<void()> next = [] {});
    void commit_plan(const Encoded& image);
    void end_phase(std::string name);

    AgentContext context_;
    rpc::BeginRun begin_;
    rpc::JoinReply join_reply_;
    std::size_t joined_ = 0;
    bool has_gpu_ranks_ = false; // among those that have joined
    os::EventLoop::Registration late_deadline_;

    bool is_prepared_ = false;
    plan::Policy policy_;
    Duration link_timeout_ = {};
    plan::SharedSettings node_settings_; // the first rank's; the node's other ranks must match
    plan::SharedSettings job_settings_;  // the subset that other nodes must match too
    os::Descriptor shared_memory_;
    plan::Inventory inventory_;
    std::optional<rpc::NodeDescription> description_; // until it is sent
    std::vector<plan::Phase> phases_;
    Instant phase_began_;
    std::optional<ProberManager> probers_;
    std::optional<std::vector<rpc::Frame>> held_; // the hub's messages, during close_trial_endpoints
    bool has_released_ranks_ = false;
    os::Descriptor plan_;
    FinalizeFence fence_{context_.hub, context_.ranks, number()};
    FailoverRelay failover_relay_{context_.hub, context_.ranks, number()};
    std::optional<LinkMonitor> link_monitor_;
    RankStatusCollector rank_status_;

    rpc::PublishAddresses published_;
    std::size_t publishers_ = 0;
};

} // namespace moor::agent
