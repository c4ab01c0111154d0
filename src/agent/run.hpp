// One MPI program's life on this node: its shared memory, its plan, and its closing fence.
#pragma once

#include "agent/clerk.hpp"
#include "agent/port_book.hpp"
#include "agent/scout.hpp"
#include "agent/signal_box.hpp"
#include "agent/slots.hpp"
#include "agent/watchdog.hpp"
#include "boot/exit_messages.hpp"

namespace moor::agent {

// What outlasts a run.
struct Station {
    boot::Loop& loop;
    Children& children;
    const boot::AgentBrief& brief;
    Uplink& hub;
    Slots& slots;
    const std::vector<plan::Task>& pinned;
    PortBook& ports;
};

class Run {
public:
    Run(Station station, boot::Begin begin);
    Run(const Run&) = delete;

    int number() const { return begin_.wake.run; }

    // The first rank's environment and limits stand for the node's.
    void welcome(Slot& slot);

    void hear_rank(Slot& slot, const boot::Frame& frame);
    void hear_hub(const boot::Frame& frame);

    // The member has gone. One that was idle counts as having left.
    void note_exit(Slot& slot);

private:
    void prepare(const boot::Join& first);
    plan::SharedSettings shared_settings(const boot::Join& request, settings::Scope scope) const;
    bool accepts_policy(const plan::Policy& policy);
    bool accepts_settings(const boot::Join& later);
    void compare_selection(Rank rank, const plan::Policy& own);
    void report_late();
    void complete_record(const Findings& findings);
    void send_record_if_ready();
    std::vector<plan::Task> tasks() const;
    void announce(boot::Announce announcement);
    void go_idle(Slot& slot);
    void leave(Slot& slot);
    void release();
    void rejoin(Slot& slot);
    void confirm(Slot& slot, boot::Kind kind, bool needs_hub);
    void end_phase(std::string name);

    Station station_;
    boot::Begin begin_;
    boot::Welcome welcome_;
    std::size_t joined_ = 0;
    boot::Loop::Registration late_deadline_;

    bool is_prepared_ = false;
    plan::Policy policy_;
    Duration link_timeout_ = {};
    plan::SharedSettings node_settings_; // the first rank's, which the node's others must have too
    plan::SharedSettings job_settings_;  // those of them that other nodes must have too
    Descriptor shared_memory_;
    plan::Inventory inventory_;
    std::optional<boot::Record> record_; // until it is sent
    std::vector<plan::Phase> phases_;
    Instant phase_began_;
    std::optional<Scout> scout_;
    Descriptor plan_;
    SignalBox signal_box_{station_.hub, station_.slots};
    std::optional<Watchdog> watchdog_;
    Clerk clerk_{station_.loop,
                 station_.hub,
                 station_.slots,
                 station_.brief,
                 number(),
                 [this] { return watchdog_ ? watchdog_->inspect() : std::vector<boot::PortReport>(); }};

    boot::Announce announcements_;
    std::size_t announcers_ = 0;
    std::size_t leavers_ = 0;
    std::size_t idlers_ = 0;
    boot::Exited exited_; // for ranks that join later
    bool is_idle_at_hub_ = false;
    std::deque<Slot*> askers_; // that the hub has yet to answer
};

} // namespace moor::agent
