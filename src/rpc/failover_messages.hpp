// The messages that move a job with several rails from one routing to the next.
//
// Each routing has a *generation* number. A rank's links last for one generation.
#pragma once

#include "os/mapping.hpp"
#include "plan/routing.hpp"
#include "rpc/messages.hpp"

#include <atomic>
#include <functional>

namespace moor::rpc {

// Announces the next generation. The agent stores the number in shared memory, where its ranks check it
// before they use a link, and then echoes the message.
struct HaltRails {
    static constexpr Kind kind = Kind::halt_rails;
    std::uint32_t generation = 0;

    void fields(auto& visit) { visit.all(generation); }
};

// Gives the routing of a generation. With generation 0, a rank also receives the memory that holds the
// AnnouncedGeneration.
struct BeginGeneration {
    static constexpr Kind kind = Kind::begin_generation;
    std::uint32_t number = 0;
    plan::Routing routing = {};

    void fields(auto& visit) { visit.all(number, routing); }
};

using AnnouncedGeneration = std::atomic<std::uint32_t>;

// A rank's link has failed in this generation.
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

// What a rank's routing code needs from its connection to the agent.
struct FailoverClient {
    const plan::Plan& plan;
    os::Mapping announced_generation;
    BeginGeneration latest;
    std::function<void()> poll_agent; // handles one message from the agent, if one is waiting
    std::function<void(const Packet&)> send;
};

} // namespace moor::rpc
