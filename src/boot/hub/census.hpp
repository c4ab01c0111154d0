// Asks every rank what it waits for: when all seem to have stalled, and when `moorctl status` wants to know.
#pragma once

#include "boot/census_messages.hpp"
#include "boot/desk.hpp"
#include "boot/hub/roster.hpp"

#include <set>

namespace moor::boot {

class Census {
public:
    // `describe` gives a status with all but the serial and the nodes. `is_excused` tells that something else
    // explains why nothing moves.
    Census(Loop& loop, Roster& roster, std::function<Status()> describe, std::function<bool()> is_excused);
    Census(const Census&) = delete;

    // False for a message that is not its own.
    bool receive(NodeId node, const Frame& frame);

private:
    void begin();
    void finish();

    Loop& loop_;
    Roster& roster_;
    std::function<Status()> describe_;
    std::function<bool()> is_excused_;
    std::uint64_t serial_ = random_number();
    Desk desk_;
    StallCount stalls_;
    std::optional<std::uint64_t> suspected_stall_; // both as Stalled::packets
    std::optional<std::uint64_t> reported_stall_;

    std::vector<NodeState> nodes_; // while it is under way
    std::size_t answers_ = 0;
    std::set<NodeId> askers_;
    Loop::Registration deadline_;
};

} // namespace moor::boot
