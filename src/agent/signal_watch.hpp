// Tells the hub when the agent is asked to terminate, which it ignores. Slurm asks every process of a step
// that it cancels, and so does a terminal on Ctrl-C.
#pragma once

#include "agent/uplink.hpp"
#include "base/descriptor.hpp"
#include "boot/loop.hpp"

namespace moor::agent {

class SignalWatch {
public:
    SignalWatch(boot::Loop& loop, Uplink& hub);

    // Call it before telling of a death that such a signal may have caused.
    void report_pending();

private:
    Uplink& hub_;
    Descriptor signals_;
    boot::Loop::Registration watch_;
};

} // namespace moor::agent
