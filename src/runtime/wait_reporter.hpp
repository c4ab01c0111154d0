// Reports to the agent what this rank is waiting for: the rank's part of a hang report. It runs only once a
// wait has lasted a while, so a short call pays nothing for it.
#pragma once

#include "client/job_client.hpp"
#include "comm/group.hpp"
#include "engine/engine.hpp"

namespace moor::rpc {
struct PendingMessage;
struct RankState;
} // namespace moor::rpc

namespace moor::runtime {

// The communicator that a context belongs to, as far as a report needs it.
struct ContextOwner {
    std::string name;
    const comm::Group* local = nullptr;
    const comm::Group* remote = nullptr;
};

class WaitReporter {
public:
    // Set by the layer that has communicators. It is given the point-to-point subcontext.
    static inline std::optional<ContextOwner> (*find_owner)(const engine::Context&) = nullptr;

    explicit WaitReporter(client::JobClient& job_client);

    // Call it a few times a second while waiting or polling.
    void observe(engine::Engine& engine, const engine::WaitState& wait, Instant now);

    // Tells the hub that the program has an error handler which returns.
    void note_errors_return();

    // Reports a link's fault, and waits for the hub to end the job or to declare the network failed. Also
    // returns if no answer comes.
    void report_fault(engine::Engine& engine, const link::Fault& fault, const std::string& who);

private:
    void check_for_exited(const engine::Engine& engine, const engine::WaitState& wait);
    void update_blocked_time(const engine::Engine& engine, const engine::WaitState& wait, Instant now);
    bool is_stalled() const { return stall_after_ > Duration::zero() && blocked_for_ >= stall_after_; }
    rpc::RankState collect_state(const engine::Engine& engine, const engine::WaitState& wait) const;
    rpc::PendingMessage describe(const engine::Envelope& envelope, const channel::Peer* peer,
                                 bool is_send) const;

    client::JobClient& job_client_;
    Duration stall_after_;
    bool has_errors_return_ = false;

    std::optional<Rank> awaited_; // the exited rank that the last check found to be needed
    std::uint64_t packets_ = 0;
    Instant last_check_ = {};
    Duration cpu_time_ = {};
    Duration blocked_for_ = {};
    Duration next_stall_report_ = {};
};

} // namespace moor::runtime
