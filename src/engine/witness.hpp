// Tells the agent what this rank is waiting for. It runs only once a wait has gone on for a while, so a
// call that finishes soon pays nothing for it.
#pragma once

#include "boot/membership.hpp"
#include "engine/engine.hpp"
#include "engine/group.hpp"

namespace moor::boot {
struct Pending;
struct RankState;
} // namespace moor::boot

namespace moor::engine {

// What a report needs of the communicator that a context belongs to.
struct ContextOwner {
    std::string name;
    const Group* local = nullptr;
    const Group* remote = nullptr;
};

class Witness {
public:
    // Set by the layer that has communicators. It is given lane 0.
    static inline std::optional<ContextOwner> (*find_owner)(const Context&) = nullptr;

    explicit Witness(boot::Membership& membership);

    // Call it a few times a second while waiting or polling.
    void observe(Engine& engine, const Focus& focus, Instant now);

    // The program has set an error handler that lets it go on.
    void note_lenience();

    // Leaves it to the hub to end the job, or to sever the engine. Returns too if no answer comes.
    void report_fault(Engine& engine, const link::Fault& fault, const std::string& who);

private:
    void check_for_exited(const Engine& engine, const Focus& focus);
    void measure_stillness(const Engine& engine, const Focus& focus, Instant now);
    bool is_stalled() const { return stall_after_ > Duration::zero() && still_for_ >= stall_after_; }
    boot::RankState testify(const Engine& engine, const Focus& focus) const;
    boot::Pending describe(const Envelope& envelope, const channel::Peer* peer, bool is_send) const;

    boot::Membership& membership_;
    Duration stall_after_;
    bool is_lenient_ = false;

    std::optional<Rank> awaited_; // an exited rank, at the last look
    std::uint64_t packets_ = 0;
    Instant last_look_ = {};
    Duration cpu_time_ = {};
    Duration still_for_ = {};
    Duration next_complaint_ = {};
};

} // namespace moor::engine
