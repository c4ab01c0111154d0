// The lock of MPI_Win_lock, in three words of the target's that only its NIC changes. It is a queued
// reader-writer lock, and takes one round trip if nobody is in the way.
//
//   state        the number of readers, a writer bit, and the number of ranks that are queued
//   next_ticket  with now_serving, a ticket lock whose holder is the head of the queue
//
// A rank that finds others queued joins them, so requests are granted in order. A reader that need not queue
// counts itself in at once, and then waits for the writer to leave. No later writer can pass it.
#pragma once

#include "rma/nic_atomics.hpp"

#include <unordered_map>

namespace moor::rma {

class NicLocks {
public:
    explicit NicLocks(NicAtomics& nic) : nic_(nic) {}

    // Both return false if the NIC is no longer active. The caller must then use the target's EpochLock.
    bool try_acquire(Rank target, LockKind kind);
    bool try_release(Rank target);

    Holdings holdings() const;

private:
    NicAtomics& nic_;
    std::unordered_map<Rank, LockKind> held_;
};

} // namespace moor::rma
