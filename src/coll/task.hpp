// The coroutine type of the collective algorithms. One coroutine serves the blocking, nonblocking and
// persistent forms.
#pragma once

#include "coll/memory.hpp"

#include <coroutine>
#include <utility>

namespace moor::engine {
class NetworkFailure;
}

namespace moor::coll {

// A task starts when it is called, and runs until it has to wait. It may await an Exchange or another task.
// After calling another task, it must await that task before it does anything else.
//
// Await named objects only: g++ 12 destroys some temporaries inside a co_await expression twice.
class [[nodiscard]] Task {
public:
    struct promise_type;
    using Frame = std::coroutine_handle<promise_type>;

    struct promise_type {
        static void* operator new(std::size_t size) { return BlockCache::allocate(size); }
        static void operator delete(void* frame, std::size_t size) { BlockCache::deallocate(frame, size); }

        Task get_return_object() { return Task(Frame::from_promise(*this)); }
        std::suspend_never initial_suspend() noexcept { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}

        // Aborts the process, because the other ranks could never finish the collective. A network failure is
        // stored instead; see `throw_if_network_failed`.
        static void unhandled_exception();

        Frame caller;
    };

    // An empty task, which is already done.
    Task() = default;
    Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}

    Task& operator=(Task&& other) noexcept
    {
        std::swap(frame_, other.frame_);
        return *this;
    }

    ~Task()
    {
        if (frame_) {
            frame_.destroy();
        }
    }

    bool is_done() const { return !frame_ || frame_.done(); }

    auto operator co_await() const
    {
        struct Awaiter {
            Frame callee;

            bool await_ready() const { return !callee || callee.done(); }
            void await_suspend(Frame caller) const { callee.promise().caller = caller; }
            void await_resume() const { throw_if_network_failed(); }
        };
        return Awaiter{frame_};
    }

    // Resumes a suspended task. When a task finishes, its caller is resumed in turn.
    static void resume(Frame frame)
    {
        do {
            frame.resume();
        } while (frame.done() && (frame = frame.promise().caller));
    }

    // A task that catches a NetworkFailure just ends. This rethrows the failure to the code that wants the
    // task's result.
    static void throw_if_network_failed()
    {
        if (network_failure_ != nullptr) [[unlikely]] {
            throw_network_failure();
        }
    }

private:
    explicit Task(Frame frame) : frame_(frame) {}

    [[noreturn, gnu::cold]] static void throw_network_failure();

    static inline constinit const engine::NetworkFailure* network_failure_ = nullptr;

    Frame frame_;
};

} // namespace moor::coll
