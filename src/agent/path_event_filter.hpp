// Decides which of its ranks' PathEvents an agent passes on. One fault makes all ranks of a node report the
// same, about each of their peers, and the hub needs only a sample. It does no I/O and reads no clock.
#pragma once

#include "rpc/failover_messages.hpp"

#include <map>
#include <tuple>

namespace moor::agent {

class PathEventFilter {
public:
    // An event with the same ports, cause and outcome passes again after this long.
    static constexpr Duration repeat_interval = std::chrono::seconds(10);

    // Each outcome has its own allowance, so that a flood of reconnections cannot hide a change of rails.
    static constexpr int max_per_second = 16;

    bool passes(const rpc::PathEvent& event, Instant now);

    // After the advice has changed, the same event tells the hub something new.
    void forget_events() { passed_at_.clear(); }

private:
    using Key = std::tuple<plan::NicPort, std::optional<plan::NicPort>, rpc::PathEvent::Cause,
                           rpc::PathEvent::Outcome>;

    struct Allowance {
        Instant renewed_at;
        int left = 0;
    };

    std::map<Key, Instant> passed_at_;
    std::map<rpc::PathEvent::Outcome, Allowance> allowances_;
};

} // namespace moor::agent
