// Another launcher's service for the processes that it starts: a rank's way to learn its place, to meet the
// others, and to abort.
#pragma once

#include "util/codec.hpp"
#include "util/ids.hpp"

namespace moor::client {

// Destroying one tells the launcher that the rank may now exit.
class ProcessManager {
public:
    virtual ~ProcessManager() = default;

    virtual Rank rank() const = 0;
    virtual Rank size() const = 0;
    virtual std::vector<Rank> local_ranks() = 0; // ascending
    virtual int application() = 0;
    virtual Rank universe() = 0; // not above the size if the launcher does not know

    // Waits for all ranks, and gives each the bytes that rank 0 passed.
    virtual Encoded broadcast(const Encoded& bytes) = 0;

    // Unless it is the `last_resort`, the hub is ending the ranks already.
    virtual void abort(int status, bool last_resort) = 0;
};

} // namespace moor::client
