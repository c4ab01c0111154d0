// How long to wait for a killed process that may be stuck in the kernel.
#pragma once

#include "os/event_loop.hpp"

#include <chrono>
#include <functional>
#include <utility>

namespace moor::os {

// SIGKILL does not end a process that waits in a driver. So the loop calls `give_up` after a while, unless
// the caller has seen the exit and dropped the result.
[[nodiscard]] inline EventLoop::Registration await_killed(EventLoop& loop, std::function<void()> give_up)
{
    return loop.after(std::chrono::seconds(2), std::move(give_up));
}

} // namespace moor::os
