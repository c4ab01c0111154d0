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

    // It hears once of a job that hangs by itself, and again and again of one that needs other jobs.
    void listen(std::function<void(const Standstill&)> listener) { listener_ = std::move(listener); }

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
    std::optional<Stalled> suspected_;
    std::optional<Standstill> standstill_; // the latest
    std::function<void(const Standstill&)> listener_ = [](const Standstill&) {};

    std::vector<NodeState> nodes_; // while it is under way
    std::size_t answers_ = 0;
    std::set<NodeId> askers_;
    Loop::Registration deadline_;
};

} // namespace moor::boot
