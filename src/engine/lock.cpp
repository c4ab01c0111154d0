#include "engine/lock.hpp"

#include <utility>

namespace moor::engine {
namespace {

const void* this_thread()
{
    static thread_local const char marker = 0;
    return &marker;
}

} // namespace

void Lock::enter()
{
    if (owner_.load(std::memory_order_relaxed) == this_thread()) {
        depth_++;
    } else {
        reacquire(1);
    }
}

void Lock::leave()
{
    if (depth_ > 1) {
        depth_--;
        return;
    }
    wake_sleepers();
    release();
}

int Lock::release()
{
    if (owner_.load(std::memory_order_relaxed) != this_thread()) {
        return 0;
    }
    const int depth = std::exchange(depth_, 0);
    owner_.store(nullptr, std::memory_order_relaxed);
    mutex_.unlock();
    return depth;
}

void Lock::reacquire(int depth)
{
    if (depth != 0) {
        mutex_.lock();
        owner_.store(this_thread(), std::memory_order_relaxed);
        depth_ = depth;
    }
}

void Lock::sleep(link::shm::Bell& bell, link::shm::Bell::Ticket ticket, Duration limit)
{
    bell_ = &bell;
    sleepers_++;
    without([&] { bell.sleep(ticket, limit); });
    sleepers_--;
}

void Lock::wake_sleepers()
{
    if (sleepers_ != 0) {
        bell_->ring();
    }
}

} // namespace moor::engine
