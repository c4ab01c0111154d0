// Tells the hub when the agent is asked to terminate, which it ignores. Slurm asks every process of a step
// that it cancels, and so does a terminal on Ctrl-C.
#pragma once

#include "os/descriptor.hpp"
#include "os/event_loop.hpp"
#include "rpc/hub_connection.hpp"

namespace moor::agent {

class SignalWatch {
public:
    SignalWatch(os::EventLoop& loop, rpc::HubConnection& hub);

    // Call it before telling of a death that such a signal may have caused.
    void report_pending();

private:
    rpc::HubConnection& hub_;
    os::Descriptor signals_;
    os::EventLoop::Registration watch_;
};

} // namespace moor::agent
