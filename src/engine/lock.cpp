#include "engine/lock.hpp"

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

// One instruction, where pthread_self and a thread_local each cost a call.
const void* this_thread()
{
    return __builtin_thread_pointer();
}

long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

} // namespace

void Lock::bias_to_this_thread()
{
    is_in_use_.store(true, std::memory_order_relaxed);
    if (favoured_ == nobody && !is_enabled() &&
        (std::max(membarrier(MEMBARRIER_CMD_QUERY), 0L) & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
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
    is_in_use_.store(true, std::memory_order_relaxed);
    is_enabled_.store(true, std::memory_order_relaxed);
    favoured_ = nobody;
    biased_to_.store(nobody, std::memory_order_release); // whoever sees this sees `is_held_by_bias_` too
}

inline bool Lock::is_held() const
{
    return owner_.load(std::memory_order_relaxed) == this_thread();
}

void Lock::enter()
{
    if (is_held()) {
        depth_++;
    } else {
        acquire(1);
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
    if (is_held() && --depth_ == 0) {
        unlock();
    }
}

// A mutex is not fair: a thread that polls would take it back before a blocked thread has woken.
void Lock::yield()
{
    if (!is_held()) {
        without(sched_yield);
        return;
    }
    yielders_++;
    without([this] {
        int yields = 0;
        do {
            sched_yield();
        } while ((is_contended() || is_taken()) && ++yields < max_yields_to_others);
    });
    yielders_--;
}

inline void Lock::acquire(int depth)
{
    const bool has_bias = try_bias();
    if (!has_bias) {
        lock_mutex();
    }
    holds_mutex_ = !has_bias;
    owner_.store(this_thread(), std::memory_order_relaxed);
    depth_ = depth;
}

// Dekker's protocol. The membarrier in `lock_mutex` turns the compiler's fence here into a full one.
inline bool Lock::try_bias()
{
    if (biased_to_.load(std::memory_order_relaxed) != this_thread()) {
        return false;
    }
    is_held_by_bias_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (biased_to_.load(std::memory_order_relaxed) != nobody) [[likely]] {
        return true;
    }
    is_held_by_bias_.store(false, std::memory_order_release);
    return false;
}

[[gnu::noinline]] void Lock::lock_mutex()
{
    if (!mutex_.try_lock()) {
        rivals_ += contender;
        mutex_.lock();
        rivals_ -= contender;
    }
    if (biased_to_.load(std::memory_order_acquire) != nobody) {
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); // slow the first time, so not in MPI_Init
        biased_to_.store(nobody, std::memory_order_relaxed);
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    }
    while (is_held_by_bias_.load(std::memory_order_acquire)) {
        std::this_thread::sleep_for(pause_for_biased_owner);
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
    const int depth = depth_;
    unlock();
    return depth;
}

void Lock::reacquire(int depth)
{
    if (depth != 0 || is_in_use()) {
        acquire(std::max(depth, 1));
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

} // namespace moor::engine
