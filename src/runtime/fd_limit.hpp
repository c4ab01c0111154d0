// Raises and checks RLIMIT_NOFILE, for providers that use a socket for each peer.
#pragma once

#include "util/clock.hpp"
#include "util/ids.hpp"

namespace moor::runtime {

// Most programs talk to few of their peers, so a low limit is an error only once it has been reached.
class FdLimit {
public:
    // Raises the soft limit to the hard one, if that many peers could exceed it.
    explicit FdLimit(Rank peers);

    // Throws if the limit is too low and every call during `timeout` has found it reached. Providers do not
    // report a lack of descriptors: they retry for ever.
    void check(Duration timeout);

private:
    std::uint64_t need_;
    std::uint64_t limit_;
    Instant exhausted_since_ = {};
    Instant last_exhausted_ = {};
};

} // namespace moor::runtime
