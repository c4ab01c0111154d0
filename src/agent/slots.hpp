// The ranks of a node, as their agent sees them.
#pragma once

#include "boot/line.hpp"
#include "boot/messages.hpp"

namespace moor::agent {

// A rank's *task* is the process that the launcher started. Its *member* is the process that calls MPI_Init:
// the task itself or one of its descendants, and another one for each run.
struct Slot {
    enum class State {
        absent,  // it has had no member yet, or its member is done with this agent
        waiting, // for the run to begin
        active,
        idle,    // it has finalized its last session
        leaving, // it is in the closing fence
        left,
    };

    Rank rank = 0;
    boot::Process task = {};
    boot::Loop::Registration task_watch = {};
    bool task_has_ended = false;

    State state = State::absent;
    int run = 0; // the last that it joined
    std::unique_ptr<boot::Line> line = {};
    boot::Process member = {};
    boot::Loop::Registration member_watch = {};
    boot::Join request = {}; // while it waits
    plan::CpuSet cpus = {};
    std::vector<Descriptor> streams = {}; // the member's output and errors, if it has lent them

    void send(const boot::Packet& packet, const Descriptor& file = {})
    {
        if (line) {
            line->send(packet, file);
        }
    }
};

using Slots = std::vector<Slot>;

} // namespace moor::agent
