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
    // These make all later calls take the lock, for good. Call them while holding it (Guard::Always).
    //
    // With a bias, this thread takes the lock with no atomic instruction for as long as no other wants it.
    // The other two are for threads that communicate at the same time, and give no bias. After `enable`,
    // which is for the program's own threads, waits do not spin, since those threads may share a CPU.
    void bias_to_this_thread();
    void enable_for_progress_thread();
    void enable();

    bool is_in_use() const { return is_in_use_.load(std::memory_order_relaxed); }
    bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }
    bool is_taken() const { return owner_.load(std::memory_order_relaxed) != nobody; } // by any thread
    bool has_program_threads() const { return (rivals() & program_threads) != 0; }
    bool is_contended() const { return rivals() >= contender; } // a thread is blocked on it
    bool allows_spinning() const { return rivals() == 0; }

    // Whether a thread holds the lock, or has released it only to yield.
    bool is_busy() const { return is_taken() || yielders_.load(std::memory_order_relaxed) != 0; }

    void enter();

    // Does nothing in a thread that does not hold it.
    void leave();

    // The same for a thread that has changed nothing that sleepers wait for, or has woken them already.
    void leave_quietly();

    // Yields the CPU with the lock released. Threads that are blocked on the lock get it first.
    void yield();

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

    // Runs `sleep`, which sleeps on the doorbell, with the lock released. The doorbell is rung when another
    // thread has been in the library.
    template <class Sleep>
    link::shm::Doorbell::Wake sleep(link::shm::Doorbell& doorbell, Sleep sleep)
    {
        doorbell_ = &doorbell;
        sleepers_++;
        const link::shm::Doorbell::Wake wake = without(sleep);
        sleepers_--;
        return wake;
    }

    // For a thread that may have completed what the sleepers wait for, and is not releasing the lock yet.
    void wake_sleepers();

private:
    using Actions = std::vector<std::function<void()>>;
    using Thread = const void*;
    static constexpr Thread nobody = nullptr;

    // The parts of `rivals_`, which is one word so that a spinning thread needs only one load.
    static constexpr unsigned program_threads = 1;
    static constexpr unsigned contender = 2;

    struct Released {
        Lock& lock;
        int depth;

        ~Released() { lock.reacquire(depth); }
    };

    unsigned rivals() const { return rivals_.load(std::memory_order_relaxed); }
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
    std::atomic<unsigned> rivals_ = 0;
    std::atomic<int> yielders_ = 0;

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

// Holds the lock for the progress thread, which wakes sleepers only if it has made progress.
class QuietGuard {
public:
    QuietGuard() { library_lock.enter(); }
    QuietGuard(const QuietGuard&) = delete;
    QuietGuard& operator=(const QuietGuard&) = delete;
    ~QuietGuard() { library_lock.leave_quietly(); }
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
