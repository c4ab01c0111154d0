// One rank's place in the ring of doctor's traffic job, and its checks of the data.
#pragma once

#include "comm/comm.hpp"
#include "engine/engine.hpp"
#include "util/clock.hpp"

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace moor::doctor {

using Message = std::vector<std::byte>;

// A check that finds wrong data notes it and goes on, so that the other ranks are not left waiting.
class Ring {
public:
    explicit Ring(comm::Comm comm) : comm_(std::move(comm)) {}

    engine::Engine& engine() const { return comm_.engine(); }
    Rank rank() const { return comm_.rank(); }
    Rank size() const { return comm_.size(); }
    Rank next() const { return (rank() + 1) % size(); }
    Rank previous() const { return (rank() + size() - 1) % size(); }

    void barrier();

    // The same ranks, with a context of their own. All ranks must call it in the same order.
    comm::Comm duplicate_comm();

    // To the next rank, and from the previous one. All messages have one tag, so their order is checked too.
    void start_send(engine::Transfer& send, const datatype::Buffer& buffer,
                    engine::SendMode mode = engine::SendMode::standard);
    void start_receive(engine::Transfer& receive, const datatype::Buffer& buffer);
    engine::Envelope incoming() const { return {comm_.context(), previous(), 0}; }

    // The contents of message `number` of a rank.
    Message message_of(Rank owner, int number, Bytes size) const;
    void expect_message(std::span<const std::byte> data, Rank owner, int number);

    // Waits for the receive, which must fill `data` with message `number` of the previous rank.
    void expect_received(const engine::Transfer& receive, std::span<const std::byte> data, int number);

    void note_error(const std::string& text);

    // The first error since the last call, or an empty string. Later messages get other contents.
    std::string take_error();

private:
    std::uint64_t seed_of(Rank owner, int number) const;

    comm::Comm comm_;
    std::uint64_t duplicates_ = 0;
    std::uint64_t step_ = 0;
    std::string error_;
};

inline datatype::Buffer buffer_of(const Message& message)
{
    return datatype::plain_bytes(message.data(), std::ssize(message));
}

// The mean time of an action. The first of several runs is left out, since it may connect or register memory.
class Stopwatch {
public:
    void time(auto action)
    {
        const Instant began = Clock::now();
        action();
        total_ = (runs_++ == 1 ? Duration::zero() : total_) + (Clock::now() - began);
    }

    Duration mean() const { return total_ / std::max(runs_ - 1, 1); }

private:
    Duration total_ = {};
    int runs_ = 0;
};

} // namespace moor::doctor
