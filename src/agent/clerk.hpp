// The agent's part in a census, and in turning a failed network into MPI errors: it speaks for its ranks.
#pragma once

#include "agent/slots.hpp"
#include "agent/uplink.hpp"
#include "boot/census_messages.hpp"
#include "boot/desk.hpp"

#include <set>

namespace moor::agent {

class Clerk {
public:
    using Inspection = std::function<std::vector<boot::PortReport>()>;

    Clerk(boot::Loop& loop, Uplink& hub, Slots& slots, const boot::AgentBrief& brief, int run,
          Inspection inspect);
    Clerk(const Clerk&) = delete;

    // Both pass over the messages that are not theirs.
    void hear_hub(const boot::Frame& frame);
    void hear_rank(const Slot& slot, const boot::Frame& frame);

private:
    bool is_member(const Slot& slot) const;
    boot::Activity guess_activity(const Slot& slot) const;
    void begin_census();
    void finish_census();

    boot::Loop& loop_;
    Uplink& hub_;
    Slots& slots_;
    std::string node_name_;
    int run_;
    Inspection inspect_;
    std::optional<boot::Desk> desk_; // on the first node of a job in Slurm
    boot::StallCount stalls_;
    std::set<Rank> lenient_;

    std::set<Rank> asked_; // a rank that computes for days is asked only once
    std::map<Rank, boot::RankState> answers_;
    std::optional<boot::Loop::Registration> deadline_; // while a census is under way
};

} // namespace moor::agent
