// The library's one lock. It costs one test for each call until threads switch it on.
#pragma once

#include "link/shm/bell.hpp"

#include <atomic>
#include <mutex>

namespace moor::engine {

// Recursive, because users' callbacks call back in.
class Lock {
public:
    // Call it while holding the lock (Guard::Always). There is no way back.
    void enable() { is_enabled_.store(true, std::memory_order_relaxed); }
    bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }

    void enter();
    void leave();

    // Runs `action` with the lock released, however deeply this thread holds it.
    template <class Action>
    void without(Action action)
    {
        const int depth = release();
        action();
        reacquire(depth);
    }

    // Sleeps with the lock released, until the bell rings or another thread has been in the library.
    void sleep(link::shm::Bell& bell, link::shm::Bell::Ticket ticket, Duration limit);

    // For a thread that may have finished what the sleepers wait for, and is not leaving yet.
    void wake_sleepers();

private:
    int release();
    void reacquire(int depth);

    std::atomic<bool> is_enabled_ = false;
    std::mutex mutex_;
    std::atomic<const void*> owner_ = nullptr;
    int depth_ = 0;
    int sleepers_ = 0;
    link::shm::Bell* bell_ = nullptr;
};

inline constinit Lock library_lock;

// Holds the library's lock for one call.
class Guard {
public:
    // For calls that threads may make at any time, even before they have asked for thread support.
    struct Always {};

    Guard() : is_held_(library_lock.is_enabled())
    {
        if (is_held_) [[unlikely]] {
            library_lock.enter();
        }
    }

    explicit Guard(Always) : is_held_(true) { library_lock.enter(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    ~Guard()
    {
        if (is_held_) [[unlikely]] {
            library_lock.leave();
        }
    }

private:
    bool is_held_;
};

} // namespace moor::engine
