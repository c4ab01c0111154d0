// Tells the agent what this rank is waiting for. It runs only once a wait has gone on for a while, so a
// call that finishes soon pays nothing for it.
#pragma once

#include "client/job_client.hpp"
#include "comm/group.hpp"
#include "engine/engine.hpp"

namespace moor::rpc {
struct PendingMessage;
struct RankState;
} // namespace moor::rpc

namespace moor::runtime {

// What a report needs of the communicator that a context belongs to.
struct ContextOwner {
    std::string name;
    const comm::Group* local = nullptr;
    const comm::Group* remote = nullptr;
};

class WaitReporter {
public:
    // Set by the layer that has communicators. It is given lane 0.
    static inline std::optional<ContextOwner> (*find_owner)(const engine::Context&) = nullptr;

    explicit WaitReporter(client::JobClient& membership);

    // Call it a few times a second while waiting or polling.
    void observe(engine::Engine& engine, const engine::WaitState& focus, Instant now);

    // The program has set an error handler that lets it go on.
    void note_errors_return();

    // Leaves it to the hub to end the job, or to sever the engine. Returns too if no answer comes.
    void report_fault(engine::Engine& engine, const link::Fault& fault, const std::string& who);

private:
    void check_for_exited(const engine::Engine& engine, const engine::WaitState& focus);
    void measure_stillness(const engine::Engine& engine, const engine::WaitState& focus, Instant now);
    bool is_stalled() const { return stall_after_ > Duration::zero() && still_for_ >= stall_after_; }
    rpc::RankState testify(const engine::Engine& engine, const engine::WaitState& focus) const;
    rpc::PendingMessage describe(const engine::Envelope& envelope, const channel::Peer* peer,
                                 bool is_send) const;

    client::JobClient& membership_;
    Duration stall_after_;
    bool is_lenient_ = false;

    std::optional<Rank> awaited_; // an exited rank, at the last look
    std::uint64_t packets_ = 0;
    Instant last_look_ = {};
    Duration cpu_time_ = {};
    Duration still_for_ = {};
    Duration next_complaint_ = {};
};

} // namespace moor::runtime
