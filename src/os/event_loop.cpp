#include "os/event_loop.hpp"

#include "util/error.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace moor::os {
namespace {

// While a timer runs the loop wakes this often, so any longer gap is time spent stopped.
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

EventLoop::EventLoop() : events_(epoll_create1(EPOLL_CLOEXEC))
{
    if (!events_) {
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
    if (epoll_ctl(events_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
        fail_system("cannot watch descriptor {}", descriptor);
    }
    watches_[id] = std::make_shared<Action>(std::move(action));
    return Registration([this, id, descriptor] {
        epoll_ctl(events_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
        watches_.erase(id);
    });
}

EventLoop::Registration EventLoop::after(Duration delay, Action action)
{
    wind_clock();
    const TimerKey key = {awake_ + delay, next_id_++};
    timers_[key] = std::move(action);
    return Registration([this, key] { timers_.erase(key); });
}

void EventLoop::run_once()
{
    epoll_event events[64];
    const int count = epoll_wait(events_.get(), events, std::size(events), milliseconds_to_sleep());
    for (int index = 0; index < count; index++) {
        const std::uint64_t id = events[index].data.u64;
        if (const auto found = watches_.find(id); found != watches_.end()) {
            const std::shared_ptr<Action> action = found->second; // it may end its own watch
            (*action)();
        }
    }
    wind_clock();
    while (!timers_.empty() && timers_.begin()->first.first <= awake_) {
        timers_.extract(timers_.begin()).mapped()();
    }
}

void EventLoop::wind_clock()
{
    const Instant now = Clock::now();
    awake_ += std::min<Duration>(now - std::exchange(wound_, now), 2 * tick);
}

int EventLoop::milliseconds_to_sleep() const
{
    if (timers_.empty()) {
        return -1;
    }
    const Duration left = std::clamp<Duration>(timers_.begin()->first.first - awake_, {}, tick);
    return std::chrono::ceil<std::chrono::milliseconds>(left).count();
}

} // namespace moor::os
