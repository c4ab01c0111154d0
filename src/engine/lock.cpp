#include "engine/lock.hpp"

#include "memory/driver_watch.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

namespace moor::engine {
namespace {

// Taking the bias away interrupts every running thread, so it comes back only after this many entries.
constexpr int entries_to_regain_bias = 1000;

constexpr int max_yields_to_others = 64;

constexpr Duration pause_for_biased_owner = std::chrono::microseconds(20);

// A patient visitor's pauses double up to this, which is the longest that it keeps a call waiting in vain.
constexpr Duration max_visitor_pause = std::chrono::milliseconds(1);

// One instruction, where pthread_self and a thread_local each cost a call.
const void* this_thread()
{
    return __builtin_thread_pointer();
}

long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

bool has_membarrier()
{
    return (std::max(membarrier(MEMBARRIER_CMD_QUERY), 0L) & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

// It takes milliseconds the first time, so it is not done in MPI_Init.
void register_for_membarrier()
{
    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

} // namespace

void Lock::set_running(bool is_running)
{
    if (is_running) {
        gate_ &= static_cast<std::uint8_t>(~not_running);
    } else {
        gate_ |= not_running;
    }
}

void Lock::bias_to_this_thread()
{
    gate_ |= in_use;
    if (favoured_ == nobody && !is_enabled() && has_membarrier()) {
        favoured_ = this_thread();
        biased_to_.store(favoured_, std::memory_order_relaxed);
    }
}

void Lock::enable()
{
    rivals_ |= program_threads;
    enable_for_progress_thread();
}

void Lock::enable_for_progress_thread()
{
    gate_ |= in_use;
    is_enabled_.store(true, std::memory_order_relaxed);
    favoured_ = nobody;
    biased_to_.store(nobody, std::memory_order_release); // whoever sees this sees `is_held_by_bias_` too
}

inline bool Lock::is_held() const
{
    return owner_.load(std::memory_order_relaxed) == this_thread();
}

[[gnu::noinline]] void Lock::bind_new_driver()
{
    if (memory::has_unbound_driver()) {
        unlocked(memory::load_driver);
    }
}

inline void Lock::become_owner_for_call()
{
    owner_.store(this_thread(), std::memory_order_relaxed);
    if (memory::may_have_driver()) [[unlikely]] {
        bind_new_driver();
    }
}

void Lock::enter()
{
    if (is_held()) {
        depth_++;
    } else {
        acquire();
    }
}

void Lock::enter_for_call()
{
    if (is_held()) {
        depth_++;
    } else if (try_bias()) {
        become_owner_for_call();
    } else {
        enter_by_mutex();
    }
}

bool Lock::step_outside()
{
    const bool was_inside = is_inside_.load(std::memory_order_relaxed);
    is_inside_.store(false, std::memory_order_release);
    return was_inside;
}

// A thread that holds the lock needs the mark too, if it is in a LockGuard within a call.
void Lock::step_inside(bool was_inside)
{
    if (!was_inside) {
        return;
    }
    is_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if ((gate_.load(std::memory_order_acquire) & visited) != 0 && !is_held()) {
        enter_for_call();
    }
}

void Lock::allow_visits()
{
    if (!is_in_use() && !has_membarrier()) {
        if (!is_held()) {
            acquire(); // until the end of the call
        }
        gate_ |= in_use;
    }
}

bool Lock::is_program_inside() const
{
    return is_in_use() ? is_held_by_bias_.load(std::memory_order_acquire)
                       : is_inside_.load(std::memory_order_acquire);
}

// Tells whether the program has left.
bool Lock::await_program(Duration patience) const
{
    Duration pause = pause_for_biased_owner;
    for (Duration waited = {}; is_program_inside(); waited += pause) {
        if (waited >= patience) {
            return false;
        }
        pause = std::min(2 * pause, max_visitor_pause);
        std::this_thread::sleep_for(pause);
    }
    return true;
}

bool Lock::try_visit(Duration patience)
{
    const bool is_patient = patience != Duration::zero();
    if (!is_patient && (is_busy() || is_program_inside())) {
        return false;
    }
    if (!is_enabled()) {
        register_for_membarrier();
    }
    if (!mutex_.try_lock() && !(is_patient && await_mutex(patience))) {
        return false;
    }

    // The visitor holds the bias meanwhile. The thread that had it may still end it for good, in `enable`.
    gate_ |= visited;
    suspended_bias_ = biased_to_.load(std::memory_order_acquire);
    if (suspended_bias_ != nobody) {
        biased_to_.compare_exchange_strong(suspended_bias_, this_thread());
    }
    const bool needs_fence = suspended_bias_ != nobody || !is_in_use();
    if ((needs_fence && membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) || !await_program(patience)) {
        open_gate();
        mutex_.unlock();
        return false;
    }
    holds_mutex_ = true;
    owner_.store(this_thread(), std::memory_order_relaxed);
    return true;
}

// The gate opens last, because a call that passes it expects the lock to be free.
void Lock::end_visit()
{
    holds_mutex_ = false;
    owner_.store(nobody, std::memory_order_relaxed);
    open_gate();
    mutex_.unlock();
}

void Lock::open_gate()
{
    Thread visitor = this_thread();
    biased_to_.compare_exchange_strong(visitor, std::exchange(suspended_bias_, nobody));
    gate_ &= static_cast<std::uint8_t>(~visited);
}

void Lock::forget_other_threads()
{
    gate_ &= static_cast<std::uint8_t>(~visited);
    rivals_ &= program_threads;
    yielders_ = 0;
    biased_to_ = nobody;
    if (!is_held()) {
        owner_ = nobody;
        is_held_by_bias_ = false;
        holds_mutex_ = false;
        depth_ = 1;
    }
    if (!holds_mutex_) {
        std::construct_at(&mutex_);
    }
}

void Lock::leave()
{
    if (!is_held()) {
        return;
    }
    if (depth_ > 1) {
        depth_--;
        return;
    }
    wake_sleepers();
    unlock();
}

void Lock::leave_quietly()
{
    if (!is_held()) {
        return;
    }
    if (depth_ > 1) {
        depth_--;
    } else {
        unlock();
    }
}

// A mutex is not fair: a thread that polls would take it back before a blocked thread has woken.
void Lock::yield()
{
    if (!is_held()) {
        unlocked(sched_yield);
        return;
    }
    yielders_++;
    unlocked([this] {
        int yields = 0;
        do {
            sched_yield();
        } while ((is_contended() || is_taken()) && ++yields < max_yields_to_others);
    });
    yielders_--;
}

inline void Lock::acquire()
{
    if (!try_bias()) {
        lock_mutex();
    }
    owner_.store(this_thread(), std::memory_order_relaxed);
}

// Out of line, so that a call with the bias needs no stack frame.
[[gnu::noinline]] void Lock::enter_by_mutex()
{
    is_inside_.store(false, std::memory_order_release); // a visitor may be waiting for that
    lock_mutex();
    become_owner_for_call();
}

// Dekker's protocol. The membarrier in `lock_mutex` or `try_visit` turns the compiler's fence here into a
// full one.
inline bool Lock::try_bias()
{
    if (biased_to_.load(std::memory_order_relaxed) != this_thread()) {
        return false;
    }
    is_held_by_bias_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (biased_to_.load(std::memory_order_acquire) == this_thread()) [[likely]] {
        return true;
    }
    is_held_by_bias_.store(false, std::memory_order_release);
    return false;
}

// A call may hold the mutex for as long as it waits, and the visitor must go on requesting checks meanwhile.
bool Lock::await_mutex(Duration patience)
{
    const auto end = (std::chrono::system_clock::now() + patience).time_since_epoch();
    const timespec deadline = {end / std::chrono::seconds(1), (end % std::chrono::seconds(1)).count()};
    rivals_ += contender;
    const bool is_locked = pthread_mutex_timedlock(mutex_.native_handle(), &deadline) == 0;
    rivals_ -= contender;
    return is_locked;
}

// A thread that has waited for a visit to end finds its own bias restored.
[[gnu::always_inline]] inline void Lock::lock_mutex()
{
    if (!mutex_.try_lock()) {
        rivals_ += contender;
        mutex_.lock();
        rivals_ -= contender;
    }
    if (const Thread biased = biased_to_.load(std::memory_order_acquire);
        biased != nobody && biased != this_thread()) {
        register_for_membarrier();
        biased_to_.store(nobody, std::memory_order_relaxed);
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    }
    while (is_held_by_bias_.load(std::memory_order_acquire)) {
        std::this_thread::sleep_for(pause_for_biased_owner);
    }
    holds_mutex_ = true;
    if (favoured_ == nobody) {
        return;
    }
    favoured_streak_ = this_thread() == favoured_ ? favoured_streak_ + 1 : 0;
    if (favoured_streak_ >= entries_to_regain_bias) {
        biased_to_.store(favoured_, std::memory_order_relaxed);
    }
}

inline void Lock::unlock()
{
    if (deferred_ != nullptr) [[unlikely]] {
        unlock_and_run_deferred();
        return;
    }
    owner_.store(nobody, std::memory_order_relaxed);
    if (holds_mutex_) {
        holds_mutex_ = false;
        mutex_.unlock();
    } else {
        is_held_by_bias_.store(false, std::memory_order_release);
    }
}

[[gnu::noinline]] void Lock::unlock_and_run_deferred()
{
    const std::unique_ptr<Actions> actions(std::exchange(deferred_, nullptr));
    unlock();
    for (const std::function<void()>& action : *actions) {
        action();
    }
}

int Lock::release()
{
    if (!is_held()) {
        return 0;
    }
    const int depth = std::exchange(depth_, 1);
    unlock();
    return depth;
}

void Lock::reacquire(int depth)
{
    if (depth != 0) {
        acquire();
        depth_ = depth;
    } else if (is_in_use()) {
        acquire();
        bind_new_driver();
    }
}

void Lock::when_released(std::function<void()> action)
{
    if (!is_held()) {
        without(std::move(action));
        return;
    }
    if (deferred_ == nullptr) {
        deferred_ = new Actions;
    }
    deferred_->push_back(std::move(action));
}

void Lock::wake_sleepers()
{
    if (sleepers_ != 0) {
        doorbell_->ring();
    }
}

void Lock::ring_after_calls(link::shm::Doorbell* doorbell)
{
    sleepers_ -= std::exchange(rings_after_calls_, doorbell != nullptr) ? 1 : 0;
    if (doorbell != nullptr) {
        doorbell_ = doorbell;
        sleepers_++;
    }
}

} // namespace moor::engine
