// The coroutine in which every collective algorithm is written.
#pragma once

#include "coll/memory.hpp"

#include <coroutine>

namespace moor::engine {
class NetworkFailure;
}

namespace moor::coll {

// A task runs as soon as it is called, until it has to wait. It may await an Exchange or another task, and
// must await each task that it calls before it does anything else.
//
// Await named objects only: g++ 12 destroys some temporaries inside a co_await expression twice.
class [[nodiscard]] Task {
public:
    struct promise_type;
    using Frame = std::coroutine_handle<promise_type>;

    struct promise_type {
        static void* operator new(std::size_t size) { return Spares::take(size); }
        static void operator delete(void* frame, std::size_t size) { Spares::give(frame, size); }

        Task get_return_object() { return Task(Frame::from_promise(*this)); }
        std::suspend_never initial_suspend() noexcept { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}

        // Ends the process, because the other ranks could never finish; but see `require_unsevered`.
        static void unhandled_exception();

        Frame caller;
    };

    // One that has nothing to do.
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

    // Goes on with a task that was waiting, and with its callers as each one ends.
    static void resume(Frame frame)
    {
        do {
            frame.resume();
        } while (frame.done() && (frame = frame.promise().caller));
    }

    // A task that meets a Severance simply ends, and this throws it again for whoever wants the result.
    static void throw_if_network_failed()
    {
        if (severance_ != nullptr) [[unlikely]] {
            throw_severance();
        }
    }

private:
    explicit Task(Frame frame) : frame_(frame) {}

    [[noreturn, gnu::cold]] static void throw_severance();

    static inline constinit const engine::NetworkFailure* severance_ = nullptr;

    Frame frame_;
};

} // namespace moor::coll
