// The pointer that all ranks of a file share. Rank 0 keeps it, and answers the others from the engine's
// progress or by the progress thread, so it needs neither a file of its own nor locks.
#pragma once

#include "comm/async_messages.hpp"

namespace moor::io {

class SharedPointer {
public:
    explicit SharedPointer(comm::Comm& team) : team_(team) {}

    // Between these two it must not be destroyed. `close` is for when no rank will ask again. The calling
    // thread must hold the library's lock for `open`.
    void open(Count value);
    void close();

    // Both give the value before. The second is collective, and serves the ranks in order.
    Count advance(Count distance);
    Count advance_ordered(Count distance);

    // For a collective call, between two steps that all ranks wait for. It counts only at rank 0.
    bool is_kept_here() const { return team_.rank() == keeper; }
    void set(Count value) { value_ = value; }

private:
    static constexpr Rank keeper = 0;

    struct Question {
        Count asker;
        Count distance;
        Count is_independent; // an access in which rank 0 takes no part
    };

    bool is_kept_for_others() const { return is_kept_here() && team_.size() > 1; }
    void hasten_answers();
    void listen();
    Count ask(const Question& question);
    Count add(Count distance);

    comm::Comm& team_;
    comm::AsyncMessages mail_{team_};
    Count value_ = 0;
    Question question_ = {};
    bool is_prompt_ = false;
};

} // namespace moor::io
