// Agreement on errors, so that a collective file call fails at all ranks or at none.
#pragma once

#include "coll/collectives.hpp"

#include <exception>

namespace moor::io {

// Holds a rank's first error until the end of a collective call. The rank still takes part in all the
// communication, so that no other rank hangs.
class DeferredError {
public:
    explicit operator bool() const { return first_ != nullptr; }

    // Runs the action unless there is already an error, and stores any exception that it throws.
    template <class Action>
    void attempt(Action action) noexcept
    {
        try {
            if (!first_) {
                action();
            }
        } catch (...) {
            first_ = std::current_exception();
        }
    }

    // Collective. Each rank without an error gets that of the lowest rank that has one.
    coll::Task share(coll::Exchange& exchange);

    void rethrow() const;

    // Runs `share` as a blocking collective, and then `rethrow`.
    void share_and_rethrow(comm::Comm& comm);

private:
    std::exception_ptr first_;
};

// Runs the action at every rank. It returns, or throws at all ranks, once all have run it.
template <class Action>
void run_collectively(comm::Comm& comm, Action action)
{
    DeferredError error;
    error.attempt(action);
    error.share_and_rethrow(comm);
}

// An in-place allreduce with MPI_MIN.
coll::Task allreduce_min(coll::Exchange& exchange, std::span<std::int64_t> numbers);

// Throws at all ranks unless all pass the same value. It also acts as a barrier.
void require_same(comm::Comm& comm, std::string_view name, std::int64_t value);

} // namespace moor::io
