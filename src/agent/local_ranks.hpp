// The ranks of a node, as their agent sees them.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

namespace moor::agent {

// A rank's *task* is the process that the launcher started. Its *member* is the process that calls MPI_Init:
// the task itself or one of its descendants, and another one for each run.
struct LocalRank {
    enum class State {
        absent,  // it has had no member yet, or its member is done with this agent
        waiting, // for the run to begin
        active,
        idle,    // it has finalized its last session
        leaving, // it is in the closing fence
        left,
    };

    Rank rank = 0;
    os::Process task = {};
    os::EventLoop::Registration task_watch = {};
    bool task_has_ended = false;

    State state = State::absent;
    int run = 0; // the last that it joined
    std::unique_ptr<rpc::AsyncConnection> line = {};
    os::Process member = {};
    os::EventLoop::Registration member_watch = {};
    rpc::Join request = {}; // while it waits
    CpuSet cpus = {};
    std::vector<os::Descriptor> streams = {}; // the member's output and errors, if it has lent them

    void send(const rpc::Packet& packet, const os::Descriptor& file = {})
    {
        if (line) {
            line->send(packet, file);
        }
    }
};

using LocalRanks = std::vector<LocalRank>;

} // namespace moor::agent
