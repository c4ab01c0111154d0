// Enough file descriptors for a provider that takes a socket for each peer, or a message that says so.
#pragma once

#include "util/clock.hpp"
#include "util/ids.hpp"

namespace moor::runtime {

// Most programs talk to few of their peers, so a low limit is an error only once it has been reached.
class FdLimit {
public:
    // Raises the soft limit to the hard one, if that many peers could exceed it.
    explicit FdLimit(Rank peers);

    // Throws if the limit is too low, and every call for as long as `patience` has found it reached.
    // Providers do not report that: they try again for ever.
    void check(Duration patience);

private:
    std::uint64_t need_;
    std::uint64_t limit_;
    Instant first_found_empty_ = {};
    Instant last_found_empty_ = {};
};

} // namespace moor::runtime
