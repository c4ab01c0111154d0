// Asks every rank what it waits for: when all seem to have stalled, and when `moorctl status` wants to know.
#pragma once

#include "hub/agent_table.hpp"
#include "rpc/status_server.hpp"
#include "rpc/wait_messages.hpp"

#include <set>

namespace moor::hub {

class HangDetector {
public:
    // `describe` gives a status with all but the serial and the nodes. `is_excused` tells that something else
    // explains why nothing moves.
    HangDetector(os::EventLoop& loop, AgentTable& roster, std::function<rpc::JobStatus()> describe,
                 std::function<bool()> is_excused);
    HangDetector(const HangDetector&) = delete;

    // It hears once of a job that hangs by itself, and again and again of one that needs other jobs.
    void listen(std::function<void(const rpc::Hang&)> listener) { listener_ = std::move(listener); }

    // False for a message that is not its own.
    bool receive(NodeId node, const rpc::Frame& frame);

private:
    void begin();
    void finish();

    os::EventLoop& loop_;
    AgentTable& roster_;
    std::function<rpc::JobStatus()> describe_;
    std::function<bool()> is_excused_;
    std::uint64_t serial_ = rpc::random_number();
    rpc::StatusServer desk_;
    rpc::StallCounter stalls_;
    std::optional<rpc::Stalled> suspected_;
    std::optional<rpc::Hang> standstill_; // the latest
    std::function<void(const rpc::Hang&)> listener_ = [](const rpc::Hang&) {};

    std::vector<rpc::NodeState> nodes_; // while it is under way
    std::size_t answers_ = 0;
    std::set<NodeId> askers_;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::hub
