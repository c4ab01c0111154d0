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

private:
    Descriptor signals_;
    boot::Loop::Registration watch_;
};

} // namespace moor::agent
