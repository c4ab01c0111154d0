// The interface to another launcher's PMI-1 or PMIx server, or another release's agent, through which a rank
// learns its position, exchanges data with the other ranks, and aborts.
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
    virtual Rank universe() = 0; // at most `size` if the launcher does not know it

    // Waits for all ranks, and returns the bytes that rank 0 passed.
    virtual Encoded broadcast(const Encoded& bytes) = 0;

    // The rank has joined its agent, which notices its exit from now on.
    virtual void on_joined() {}

    // If `last_resort` is false, the hub is already ending the ranks.
    virtual void abort(int status, bool last_resort) = 0;
};

} // namespace moor::client
