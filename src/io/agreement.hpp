// How the ranks of a file come to fail together. A rank that meets trouble in a collective call goes on
// through its steps, so that none is left waiting.
#pragma once

#include "coll/collectives.hpp"

#include <exception>

namespace moor::io {

class DeferredError {
public:
    explicit operator bool() const { return first_ != nullptr; }

    // Runs the step unless there is trouble already, and keeps what it throws.
    template <class Step>
    void attempt(Step step) noexcept
    {
        try {
            if (!first_) {
                step();
            }
        } catch (...) {
            first_ = std::current_exception();
        }
    }

    // Collective. Ranks that had none get that of the lowest rank that had some.
    coll::Task share(coll::Exchange& exchange);

    void rethrow() const;

    // Both, to the end.
    void settle(comm::Comm& team);

private:
    std::exception_ptr first_;
};

// Runs the step at every rank, and returns or throws only when all have done so.
template <class Step>
void run_collectively(comm::Comm& team, Step step)
{
    DeferredError trouble;
    trouble.attempt(step);
    trouble.settle(team);
}

// Replaces each number with the least that any rank has in its place.
coll::Task find_least(coll::Exchange& exchange, std::span<std::int64_t> numbers);

// Throws at all ranks unless all have this value. It is a barrier too.
void require_same(comm::Comm& team, std::string_view name, std::int64_t value);

} // namespace moor::io
