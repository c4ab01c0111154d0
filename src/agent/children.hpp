// The agent's child processes: one place reaps them all, and tells whoever asked how each ended.
#pragma once

#include "os/event_loop.hpp"

#include <sys/types.h>

namespace moor::agent {

// SIGCHLD must be blocked.
class Children {
public:
    explicit Children(os::EventLoop& loop);
    Children(const Children&) = delete;

    [[nodiscard]] os::EventLoop::Registration await(pid_t child, std::function<void(int wait_status)> ended);

private:
    void reap();

    os::Descriptor signals_;
    os::EventLoop::Registration watch_;
    std::map<pid_t, std::function<void(int)>> awaited_;
};

} // namespace moor::agent
