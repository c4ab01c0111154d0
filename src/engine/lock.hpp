// The library's one lock. At MPI_THREAD_SINGLE it is not taken: a call only marks that the program is inside,
// and passes a gate that is almost always open.
//
// The progress thread can still *visit*. It takes the mutex, closes the gate, and goes ahead if the mark is
// clear. This is Dekker's protocol, in which the visitor's membarrier stands in for the program's fence.
#pragma once

#include "link/shm/doorbell.hpp"
#include "util/clock.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace moor::engine {

// Recursive, because a signal handler may abort or exit. None of the program's callbacks runs under it.
class Lock {
public:
    // These make all later calls take the lock, for good. Call them while holding it (LockGuard).
    //
    // With a bias, this thread takes the lock with no atomic instruction for as long as no other wants it.
    // The other two are for threads that communicate at the same time, and give no bias. After `enable`,
    // which is for the program's own threads, waits do not spin, since those threads may share a CPU.
    void bias_to_this_thread();
    void enable_for_progress_thread();
    void enable();

    // The gate is also closed while MPI is not running, so that a call needs only one test for both.
    void set_running(bool is_running);

    bool is_in_use() const { return (gate_.load(std::memory_order_relaxed) & in_use) != 0; }
    bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }
    bool is_taken() const { return owner_.load(std::memory_order_relaxed) != nobody; } // by any thread
    bool has_program_threads() const { return (rivals() & program_threads) != 0; }
    bool is_contended() const { return rivals() >= contender; } // a thread is blocked on it
    bool allows_spinning() const { return rivals() == 0; }

    // Whether a thread holds the lock, or has released it only to yield.
    bool is_busy() const { return is_taken() || yielders_.load(std::memory_order_relaxed) != 0; }

    void enter();

    // These bracket a call of the program's. The first tells whether the gate was closed, in which case the
    // call holds the lock. The mark is a flag, which no longjmp or stray thread can leave wrong for long. So
    // a call may contain another only within `without`.
    bool begin_call()
    {
        is_inside_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (is_gate_open()) [[likely]] {
            return false;
        }
        enter_for_call();
        return true;
    }

    void end_call()
    {
        is_inside_.store(false, std::memory_order_release);
        if (is_taken()) [[unlikely]] { // even if the call did not begin by taking it; see `without`
            leave();
        }
    }

    bool is_gate_open() const { return gate_.load(std::memory_order_acquire) == 0; }

    // For a call that may pass buffers, and has only just taken the lock; `begin_call` does it too. If the
    // program has loaded a GPU's driver, it binds that with the lock released, since the thread that has the
    // dynamic loader's lock may want this one.
    void bind_new_driver();

    // Call it within a call, before the first visit. Without membarrier, it brings the lock into use.
    void allow_visits();

    // Takes the lock if the program is outside the library, and leaves any bias in place. Given `patience`,
    // it keeps the next call out, and waits that long for the present one to end. If that call holds the
    // mutex, it waits until the mutex is released.
    bool try_visit(Duration patience = {});
    void end_visit();

    // For the child of a fork, in which no other thread is left to release the lock.
    void forget_other_threads();

    // Does nothing in a thread that does not hold it.
    void leave();

    // The same for a thread that has changed nothing that sleepers wait for, or has woken them already.
    void leave_quietly();

    // Yields the CPU with the lock released. Threads that are blocked on the lock get it first.
    void yield();

    // Runs `action` outside the library: with the lock released, however deeply this thread holds it, and
    // open to visits. If the lock has come into use meanwhile, or a visit is under way, the rest of the call
    // holds it.
    template <class Action>
    auto without(Action action)
    {
        const Outside outside = {*this, step_outside()};
        return unlocked(std::move(action));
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
        const link::shm::Doorbell::Wake wake = unlocked(sleep);
        sleepers_--;
        return wake;
    }

    // For a thread that may have completed what the sleepers wait for, and is not releasing the lock yet.
    void wake_sleepers();

    // From now on the end of every call rings this doorbell, as if a thread were asleep on it. Call it while
    // holding the lock, and with null to undo it.
    void ring_after_calls(link::shm::Doorbell* doorbell);

private:
    using Actions = std::vector<std::function<void()>>;
    using Thread = const void*;
    static constexpr Thread nobody = nullptr;

    // The parts of `rivals_`, which is one word so that a spinning thread needs only one load.
    static constexpr unsigned program_threads = 1;
    static constexpr unsigned contender = 2;

    // The parts of `gate_`.
    static constexpr std::uint8_t in_use = 1;
    static constexpr std::uint8_t visited = 2;
    static constexpr std::uint8_t not_running = 4;

    struct Outside {
        Lock& lock;
        bool was_inside;

        ~Outside() { lock.step_inside(was_inside); }
    };

    struct Released {
        Lock& lock;
        int depth;

        ~Released() { lock.reacquire(depth); }
    };

    // For a wait, which polls for itself, and so stays inside.
    template <class Action>
    auto unlocked(Action action)
    {
        const Released released = {*this, release()};
        return action();
    }

    unsigned rivals() const { return rivals_.load(std::memory_order_relaxed); }
    bool is_held() const;
    void enter_for_call();
    bool step_outside();
    void step_inside(bool was_inside);
    void acquire();
    void enter_by_mutex();
    void become_owner_for_call();
    bool try_bias();
    bool await_mutex(Duration patience);
    void lock_mutex();
    bool is_program_inside() const;
    bool await_program(Duration patience) const;
    void open_gate();
    void unlock();
    void unlock_and_run_deferred();
    int release();
    void reacquire(int depth);

    std::atomic<std::uint8_t> gate_ = not_running;
    std::atomic<bool> is_inside_ = false; // means nothing once the lock is in use
    std::atomic<bool> is_enabled_ = false;
    std::atomic<unsigned> rivals_ = 0;
    std::atomic<int> yielders_ = 0;

    // The owner has either the mutex or the bias. Only `favoured_` is ever given the bias, so only that
    // thread writes `is_held_by_bias_`.
    std::mutex mutex_;
    std::atomic<Thread> biased_to_ = nobody;
    std::atomic<bool> is_held_by_bias_ = false;
    std::atomic<Thread> owner_ = nobody;
    Thread suspended_bias_ = nobody; // during a visit; the mutex guards it

    // Only the owner touches the rest.
    bool holds_mutex_ = false;
    int depth_ = 1; // also while nobody holds it
    Thread favoured_ = nobody;
    int favoured_streak_ = 0;     // how often in a row that thread has taken the mutex
    Actions* deferred_ = nullptr; // owned
    int sleepers_ = 0;
    bool rings_after_calls_ = false; // which counts as a sleeper
    link::shm::Doorbell* doorbell_ = nullptr;
};

inline constinit Lock library_lock;

// Has the library to itself for one call of the program's.
class Guard {
public:
    Guard() : was_gate_closed_(library_lock.begin_call()) {}
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { library_lock.end_call(); }

    // If not, MPI is running.
    bool was_gate_closed() const { return was_gate_closed_; }

private:
    bool was_gate_closed_;
};

// For a call that reads only what no visit changes. It leaves the mark alone, so it does no harm in a signal
// handler, or in a thread for which the program has not asked.
class QueryGuard {
public:
    QueryGuard() : was_gate_closed_(!library_lock.is_gate_open())
    {
        if (was_gate_closed_) [[unlikely]] {
            library_lock.enter();
        }
    }

    QueryGuard(const QueryGuard&) = delete;
    QueryGuard& operator=(const QueryGuard&) = delete;

    ~QueryGuard()
    {
        if (was_gate_closed_) [[unlikely]] {
            library_lock.leave();
        }
    }

    bool was_gate_closed() const { return was_gate_closed_; }

private:
    bool was_gate_closed_;
};

// Holds the lock, in use or not: for calls that threads may make at any time, even before they have asked for
// thread support.
class LockGuard {
public:
    LockGuard() { library_lock.enter(); }
    LockGuard(const LockGuard&) = delete;
    LockGuard& operator=(const LockGuard&) = delete;
    ~LockGuard() { library_lock.leave(); }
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
