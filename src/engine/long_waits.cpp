#include "engine/long_waits.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdint>

namespace moor::engine {
namespace {

// Long enough for the program to answer or forward the message.
constexpr itimerspec unparking_delay = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = 30'000}};

} // namespace

// This stores the count and then loads the flag, and `try_park` does the reverse. So one sees the other.
void LongWaits::end()
{
    if (--count_ == 0 && is_parked_.exchange(false)) {
        timerfd_settime(timer_.get(), 0, &unparking_delay, nullptr);
    }
}

std::optional<int> LongWaits::try_park()
{
    if (count_ != 0 && !timer_) {
        timer_ = os::Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    }
    if (!timer_) {
        return std::nullopt;
    }
    is_parked_ = true;
    if (count_ == 0) {
        is_parked_ = false;
        return std::nullopt;
    }
    return timer_.get();
}

void LongWaits::unpark()
{
    is_parked_ = false;
    std::uint64_t expirations = 0;
    [[maybe_unused]] const ssize_t size = read(timer_.get(), &expirations, sizeof expirations);
}

} // namespace moor::engine
