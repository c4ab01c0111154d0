// Reports SIGTERM and SIGINT to the hub. The agent itself ignores them. Slurm sends SIGTERM to every process
// of a step that it cancels, and a terminal sends SIGINT on Ctrl-C.
#pragma once

#include "os/descriptor.hpp"
#include "os/event_loop.hpp"
#include "rpc/hub_connection.hpp"

namespace moor::agent {

class SignalWatch {
public:
    SignalWatch(os::EventLoop& loop, rpc::HubConnection& hub);

    // Call it before reporting a rank's death, so that the hub first learns of any signal that caused it.
    void report_pending();

private:
    rpc::HubConnection& hub_;
    os::Descriptor signals_;
    os::EventLoop::Registration watch_;
};

} // namespace moor::agent
