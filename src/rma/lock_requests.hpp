// The lock requests that an origin has sent as messages, and that have not been granted yet.
//
// Programs avoid deadlock by taking locks in a fixed order, and some take one lock before they release
// another. So a thread has at most one such request, over all windows, and waits for it before it takes or
// releases any other lock.
#pragma once

#include "engine/engine.hpp"

#include <thread>
#include <unordered_map>

namespace moor::rma {

class LockRequests {
public:
    explicit LockRequests(engine::Engine& engine) : engine_(engine) {}
    LockRequests(const LockRequests&) = delete;
    LockRequests& operator=(const LockRequests&) = delete;
    ~LockRequests();

    // The calling thread must have no other request.
    void add(Rank target);
    void remove(Rank target);

    bool is_pending(Rank target) const { return !early_bytes_.empty() && early_bytes_.contains(target); }

    // Whether a message of this size may be sent now. If so, it is counted.
    bool admits(Rank target, Bytes size);

    void wait_for(Rank target);
    void wait_for_all();

    // Both wait for the calling thread's request. The second does not if that is the one for `target`.
    static void wait_for_thread()
    {
        if (!by_thread_.empty()) [[unlikely]] {
            wait_unless(nullptr, 0);
        }
    }

    void wait_for_others(Rank target) const
    {
        if (!by_thread_.empty()) [[unlikely]] {
            wait_unless(this, target);
        }
    }

private:
    struct Request {
        const LockRequests* owner;
        Rank target;
    };

    static void wait_unless(const LockRequests* owner, Rank target);

    static inline std::unordered_map<std::thread::id, Request> by_thread_; // under the library's lock

    engine::Engine& engine_;
    std::unordered_map<Rank, Bytes> early_bytes_; // sent behind each request
};

} // namespace moor::rma
