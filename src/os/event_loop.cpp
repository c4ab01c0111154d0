#include "os/event_loop.hpp"

#include "util/error.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace moor::os {
namespace {

// While a timer is pending the loop wakes this often, so a much longer gap means that the process was
// stopped.
constexpr auto tick = std::chrono::milliseconds(250);

} // namespace

EventLoop::Registration& EventLoop::Registration::operator=(Registration other) noexcept
{
    cancel_.swap(other.cancel_);
    return *this;
}

EventLoop::Registration::~Registration()
{
    if (cancel_) {
        cancel_();
    }
}

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC))
{
    if (!epoll_) {
        fail_system("cannot create an event queue");
    }
}

EventLoop::Registration EventLoop::watch(int descriptor, Action action, Ready ready)
{
    const std::uint64_t id = next_id_++;
    epoll_event event = {};
    event.events = ready == Ready::to_read    ? EPOLLIN
                   : ready == Ready::to_write ? EPOLLOUT
                                              : EPOLLIN | EPOLLOUT;
    event.data.u64 = id;
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
        fail_system("cannot watch descriptor {}", descriptor);
    }
    watches_[id] = std::make_shared<Action>(std::move(action));
    return Registration([this, id, descriptor] {
        epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
        watches_.erase(id);
    });
}

EventLoop::Registration EventLoop::after(Duration delay, Action action)
{
    advance_clock();
    const TimerKey key = {running_time_ + delay, next_id_++};
    timers_[key] = std::move(action);
    return Registration([this, key] { timers_.erase(key); });
}

void EventLoop::run_once()
{
    epoll_event events[64];
    const int count = epoll_wait(epoll_.get(), events, std::size(events), milliseconds_to_sleep());
    for (int index = 0; index < count; index++) {
        const std::uint64_t id = events[index].data.u64;
        if (const auto found = watches_.find(id); found != watches_.end()) {
            const std::shared_ptr<Action> action = found->second; // the action may cancel its own watch
            (*action)();
        }
    }
    advance_clock();
    while (!timers_.empty() && timers_.begin()->first.first <= running_time_) {
        timers_.extract(timers_.begin()).mapped()();
    }
}

void EventLoop::advance_clock()
{
    const Instant now = Clock::now();
    running_time_ += std::min<Duration>(now - std::exchange(last_advanced_, now), 2 * tick);
}

int EventLoop::milliseconds_to_sleep() const
{
    if (timers_.empty()) {
        return -1;
    }
    const Duration left = std::clamp<Duration>(timers_.begin()->first.first - running_time_, {}, tick);
    return std::chrono::ceil<std::chrono::milliseconds>(left).count();
}

} // namespace moor::os
