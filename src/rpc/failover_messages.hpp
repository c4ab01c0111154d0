// What the hub, the agents and the ranks of a job with several rails say to one another about them.
#pragma once

#include "os/mapping.hpp"
#include "plan/routing.hpp"
#include "rpc/messages.hpp"

#include <atomic>
#include <functional>

namespace moor::rpc {

// Announces an epoch. An agent writes it where its ranks look before they touch a link, and echoes it.
struct HaltRails {
    static constexpr Kind kind = Kind::halt_rails;
    std::uint32_t generation = 0;

    void fields(auto& visit) { visit.all(generation); }
};

// Begins an epoch. The first, number 0, comes to a rank with the memory in which later ones are announced.
struct BeginGeneration {
    static constexpr Kind kind = Kind::begin_generation;
    std::uint32_t number = 0;
    plan::Routing routing = {};

    void fields(auto& visit) { visit.all(number, routing); }
};

using AnnouncedGeneration = std::atomic<std::uint32_t>;

// A rank cannot go on in this epoch.
struct RailError {
    static constexpr Kind kind = Kind::rail_error;
    std::uint32_t generation = 0;
    Rank rank = 0;
    std::optional<Rank> peer;
    plan::NicPort nic_port;
    std::string text;
    bool blames_nic_port = false;

    void fields(auto& visit) { visit.all(generation, rank, peer, nic_port, text, blames_nic_port); }
};

// A rank's end of all this.
struct FailoverClient {
    const plan::Plan& plan;
    os::Mapping announced_generation;
    BeginGeneration latest;
    std::function<void()> poll_agent; // takes one message from the agent, if there is one
    std::function<void(const Packet&)> send;
};

} // namespace moor::rpc
