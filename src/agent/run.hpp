// One MPI program's life on this node: its shared memory, its plan, and its closing fence.
#pragma once

#include "agent/failover_relay.hpp"
#include "agent/link_monitor.hpp"
#include "agent/local_ranks.hpp"
#include "agent/port_allocator.hpp"
#include "agent/prober_manager.hpp"
#include "agent/rank_status.hpp"
#include "rpc/exit_messages.hpp"

namespace moor::agent {

// What outlasts a run.
struct AgentContext {
    os::EventLoop& loop;
    Children& children;
    const rpc::AgentConfig& brief;
    rpc::HubConnection& hub;
    LocalRanks& slots;
    const std::vector<plan::TaskBinding>& pinned;
    PortAllocator& ports;
};

class Run {
public:
    Run(AgentContext station, rpc::BeginRun begin);
    Run(const Run&) = delete;

    int number() const { return begin_.request.run; }

    // The first rank's environment and limits stand for the node's.
    void welcome(LocalRank& slot);

    void hear_rank(LocalRank& slot, const rpc::Frame& frame);
    void hear_hub(const rpc::Frame& frame);

    // The member has gone. One that was idle counts as having left.
    void note_exit(LocalRank& slot);

private:
    void prepare(const rpc::Join& first);
    plan::SharedSettings shared_settings(const rpc::Join& request, settings::Scope scope) const;
    bool accepts_policy(const plan::Policy& policy);
    bool accepts_settings(const rpc::Join& later);
    void compare_selection(Rank rank, const plan::Policy& own);
    void report_late();
    void complete_record(const Findings& findings);
    void send_record_if_ready();
    std::vector<plan::TaskBinding> tasks() const;
    void announce(rpc::PublishAddresses announcement);
    void go_idle(LocalRank& slot);
    void leave(LocalRank& slot);
    void release();
    void rejoin(LocalRank& slot);
    void confirm(LocalRank& slot, rpc::Kind kind, bool needs_hub);
    void end_phase(std::string name);

    AgentContext station_;
    rpc::BeginRun begin_;
    rpc::JoinReply welcome_;
    std::size_t joined_ = 0;
    os::EventLoop::Registration late_deadline_;

    bool is_prepared_ = false;
    plan::Policy policy_;
    Duration link_timeout_ = {};
    plan::SharedSettings node_settings_; // the first rank's, which the node's others must have too
    plan::SharedSettings job_settings_;  // those of them that other nodes must have too
    os::Descriptor shared_memory_;
    plan::Inventory inventory_;
    std::optional<rpc::NodeDescription> record_; // until it is sent
    std::vector<plan::Phase> phases_;
    Instant phase_began_;
    std::optional<ProberManager> scout_;
    os::Descriptor plan_;
    FailoverRelay signal_box_{station_.hub, station_.slots};
    std::optional<LinkMonitor> watchdog_;
    RankStatusCollector clerk_{
        station_.loop,  station_.hub,
        station_.slots, station_.brief,
        number(),       [this] { return watchdog_ ? watchdog_->inspect() : std::vector<rpc::NicReport>(); }};

    rpc::PublishAddresses announcements_;
    std::size_t announcers_ = 0;
    std::size_t leavers_ = 0;
    std::size_t idlers_ = 0;
    rpc::RanksExited exited_; // for ranks that join later
    bool is_idle_at_hub_ = false;
    std::deque<LocalRank*> askers_; // that the hub has yet to answer
};

} // namespace moor::agent
