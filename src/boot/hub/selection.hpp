// The hub's part in one run's start: from the nodes' records, through the rounds, to the plan and the
// ranks' addresses.
#pragma once

#include "boot/hub/census.hpp"
#include "boot/hub/switchboard.hpp"

namespace moor::boot {

// A job that has no network is an Error, thrown out of the loop.
class Selection {
public:
    // `meeting` is how long the first rank has waited for all agents to reach the hub.
    Selection(Loop& loop, Roster& roster, Duration meeting);
    Selection(const Selection&) = delete;

    void receive(NodeId node, const Frame& frame);
    Census& census() { return census_; }

    // All ranks have left, and one has come back.
    void adjourn();
    void resume();

private:
    void collect(NodeId node, Record record);
    void proceed();
    void begin_round();
    void begin_vigil();
    Status describe() const;
    void collect(Announce announcement);
    void end_phase(std::string name);
    void explain();

    Loop& loop_;
    Roster& roster_;
    plan::Job job_; // until the choice takes it
    std::size_t records_ = 0;
    Duration link_timeout_ = {};
    plan::SharedSettings settings_; // of the first record
    std::optional<plan::Choice> choice_;
    std::unique_ptr<Round> round_;
    std::optional<Vigil> vigil_;
    std::optional<Inquest> inquest_;
    std::optional<Switchboard> switchboard_; // only with several rails
    Census census_{loop_, roster_, [this] { return describe(); },
                   [this] { return vigil_ && vigil_->has_outage(); }};
    std::vector<Listing> listings_;
    bool has_noticed_ = false;
    std::size_t announcements_ = 0;
    Instant phase_began_ = Clock::now();
};

} // namespace moor::boot
