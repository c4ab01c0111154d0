// Kills a process that may be stuck in the kernel.
#pragma once

#include "os/event_loop.hpp"
#include "os/process.hpp"

#include <chrono>
#include <csignal>
#include <functional>
#include <utility>

namespace moor::os {

// SIGKILL does not end a process that waits in a driver. So the loop calls `give_up` after a while, unless
// the caller has seen the exit and dropped the result.
[[nodiscard]] inline EventLoop::Registration kill_with_deadline(EventLoop& loop, const Process& process,
                                                                std::function<void()> give_up)
{
    process.signal(SIGKILL);
    return loop.after(std::chrono::seconds(2), std::move(give_up));
}

} // namespace moor::os
