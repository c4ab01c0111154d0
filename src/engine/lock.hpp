// The library's one lock. At MPI_THREAD_SINGLE it is not taken, and costs a call only a test.
#pragma once

#include "link/shm/doorbell.hpp"

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

namespace moor::engine {

// Recursive, because a signal handler may abort or exit. None of the program's callbacks runs under it.
class Lock {
public:
    // Both make all later calls take the lock, for good. Call them while holding it (Guard::Always).
    //
    // With a bias, this thread takes the lock with no atomic instruction for as long as no other wants it.
    // `enable` is for threads that communicate at the same time: there is no bias, and waits do not spin.
    void bias_to_this_thread();
    void enable();

    bool is_in_use() const { return is_in_use_.load(std::memory_order_relaxed); }
    bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }
    bool is_taken() const { return owner_.load(std::memory_order_relaxed) != nobody; } // by any thread

    void enter();

    // Does nothing in a thread that does not hold it.
    void leave();

    // Runs `action` with the lock released, however deeply this thread holds it. If the lock has come into
    // use meanwhile, the rest of the call holds it.
    template <class Action>
    auto without(Action action)
    {
        const Released released = {*this, release()};
        return action();
    }

    // Runs `action` when this thread next releases the lock, or now if it does not hold it. This is for the
    // program's callbacks that become due where the lock cannot be released, as in a destructor.
    void when_released(std::function<void()> action);

    // Sleeps with the lock released, until the doorbell rings or another thread has been in the library.
    void sleep(link::shm::Doorbell& doorbell, link::shm::Doorbell::Sequence armed, Duration limit);

    // For a thread that may have completed what the sleepers wait for, and is not releasing the lock yet.
    void wake_sleepers();

private:
    using Actions = std::vector<std::function<void()>>;
    using Thread = const void*;
    static constexpr Thread nobody = nullptr;

    struct Released {
        Lock& lock;
        int depth;

        ~Released() { lock.reacquire(depth); }
    };

    bool is_held() const;
    void acquire(int depth);
    bool try_bias();
    void lock_mutex();
    void unlock();
    void unlock_and_run_deferred();
    int release();
    void reacquire(int depth);

    std::atomic<bool> is_in_use_ = false;
    std::atomic<bool> is_enabled_ = false;

    // The owner has either the mutex or the bias. Only `favoured_` is ever given the bias, so only that
    // thread writes `is_held_by_bias_`.
    std::mutex mutex_;
    std::atomic<Thread> biased_to_ = nobody;
    std::atomic<bool> is_held_by_bias_ = false;
    std::atomic<Thread> owner_ = nobody;

    // Only the owner touches the rest.
    bool holds_mutex_ = false;
    int depth_ = 0;
    Thread favoured_ = nobody;
    int favoured_streak_ = 0;     // how often in a row that thread has taken the mutex
    Actions* deferred_ = nullptr; // owned
    int sleepers_ = 0;
    link::shm::Doorbell* doorbell_ = nullptr;
};

inline constinit Lock library_lock;

// Holds the library's lock for one call.
class Guard {
public:
    // For calls that threads may make at any time, even before they have asked for thread support.
    struct Always {};

    Guard()
    {
        if (library_lock.is_in_use()) [[unlikely]] {
            library_lock.enter();
        }
    }

    explicit Guard(Always) { library_lock.enter(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    // The lock may be held even if the constructor did not take it: a callback may have brought it into use.
    ~Guard()
    {
        if (library_lock.is_taken()) [[unlikely]] {
            library_lock.leave();
        }
    }
};

// Calls a function of the program's, which may wait for one of its threads that is making an MPI call. Other
// threads may change or free anything meanwhile, so hold a Ref to what `function` and the caller need.
template <class Function, class... Arguments>
auto call_unlocked(const Function& function, Arguments... arguments)
{
    library_lock.wake_sleepers();
    return library_lock.without([&] { return function(arguments...); });
}

} // namespace moor::engine
