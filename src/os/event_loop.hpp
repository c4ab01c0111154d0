// The event loop of the hub, the agent and mpiexec: it watches descriptors and runs timers.
#pragma once

#include "os/descriptor.hpp"
#include "util/clock.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

namespace moor::os {

class EventLoop {
public:
    using Action = std::function<void()>;

    // Cancels a watch or a timer when it is destroyed. The watch's or timer's own action may destroy it.
    class Registration {
    public:
        Registration() = default;
        explicit Registration(Action cancel) : cancel_(std::move(cancel)) {}
        Registration(Registration&& other) noexcept { cancel_.swap(other.cancel_); }
        Registration& operator=(Registration other) noexcept;
        ~Registration();

    private:
        Action cancel_;
    };

    enum class Ready { to_read, to_write, to_read_or_write };

    EventLoop();

    // A descriptor may have only one watch at a time, and must stay open until that is cancelled.
    [[nodiscard]] Registration watch(int descriptor, Action action, Ready ready = Ready::to_read);

    // Time in which this process was stopped, as by `scontrol suspend`, does not count towards the delay.
    [[nodiscard]] Registration after(Duration delay, Action action);

    // Waits for events or the next timer, and runs their actions.
    void run_once();

private:
    using TimerKey = std::pair<Duration, std::uint64_t>;

    void advance_clock();
    int milliseconds_to_sleep() const;

    Descriptor epoll_;
    std::map<std::uint64_t, std::shared_ptr<Action>> watches_;
    std::map<TimerKey, Action> timers_;
    std::uint64_t next_id_ = 0;
    Duration running_time_ = {}; // the timers' clock, which omits time spent stopped
    Instant last_advanced_ = Clock::now();
};

} // namespace moor::os
