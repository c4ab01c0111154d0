// What the hub, the agents and the ranks of a job with several rails say to one another about them.
#pragma once

#include "base/mapping.hpp"
#include "boot/messages.hpp"
#include "plan/routing.hpp"

#include <atomic>
#include <functional>

namespace moor::boot {

// Announces an epoch. An agent writes it where its ranks look before they touch a link, and echoes it.
struct Halt {
    static constexpr Kind kind = Kind::halt;
    std::uint32_t epoch = 0;

    void fields(auto& visit) { visit.all(epoch); }
};

// Begins an epoch. The first, number 0, comes to a rank with the memory in which later ones are announced.
struct Epoch {
    static constexpr Kind kind = Kind::epoch;
    std::uint32_t number = 0;
    plan::Routing routing = {};

    void fields(auto& visit) { visit.all(number, routing); }
};

using Announcement = std::atomic<std::uint32_t>;

// A rank cannot go on in this epoch.
struct Mishap {
    static constexpr Kind kind = Kind::mishap;
    std::uint32_t epoch = 0;
    Rank rank = 0;
    std::optional<Rank> peer;
    plan::Port port;
    std::string text;
    bool blames_port = false;

    void fields(auto& visit) { visit.all(epoch, rank, peer, port, text, blames_port); }
};

// A rank's end of all this.
struct RailLine {
    const plan::Plan& plan;
    Mapping announcement;
    Epoch latest;
    std::function<void()> listen; // takes one message from the agent, if there is one
    std::function<void(const Packet&)> send;
};

} // namespace moor::boot
