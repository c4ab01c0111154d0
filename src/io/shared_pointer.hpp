// The shared file pointer. Rank 0 holds it, and serves the other ranks' requests from the engine's progress
// or from the progress thread. It therefore needs neither a hidden file nor file locks.
#pragma once

#include "comm/async_messages.hpp"

namespace moor::io {

class SharedPointer {
public:
    explicit SharedPointer(comm::Comm& comm) : comm_(comm) {}

    // The pointer must not be destroyed between `open` and `close`. Call `open` with the library's lock held,
    // and `close` only when no rank will send another request.
    void open(Count value);
    void close();

    // Both return the previous value. `advance_ordered` is collective, and serves the ranks in rank order.
    Count advance(Count distance);
    Count advance_ordered(Count distance);

    // Call `set` only in a collective call, between two points that synchronize all ranks. Only the owner's
    // value matters.
    bool is_owner() const { return comm_.rank() == owner; }
    void set(Count value) { value_ = value; }

private:
    static constexpr Rank owner = 0;

    struct Request {
        Count source;
        Count distance;
        Count is_independent; // 1 for an access in which rank 0 takes no part
    };

    bool serves_other_ranks() const { return is_owner() && comm_.size() > 1; }
    void poll_often_if_needed();
    void post_receive();
    Count fetch_and_add(const Request& request);
    Count add(Count distance);

    comm::Comm& comm_;
    comm::AsyncMessages messages_{comm_};
    Count value_ = 0;
    Request request_ = {};
    bool is_prompt_ = false;
};

} // namespace moor::io
