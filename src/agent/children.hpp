// Reaps the agent's child processes, and passes each exit status to the callback that waits for it.
#pragma once

#include "os/event_loop.hpp"

#include <sys/types.h>

namespace moor::agent {

// SIGCHLD must be blocked.
class Children {
public:
    explicit Children(os::EventLoop& loop);
    Children(const Children&) = delete;

    [[nodiscard]] os::EventLoop::Registration await(pid_t child,
                                                    std::function<void(int wait_status)> on_exited);

private:
    void reap();

    os::Descriptor signals_;
    os::EventLoop::Registration watch_;
    std::map<pid_t, std::function<void(int)>> callbacks_;
};

} // namespace moor::agent
