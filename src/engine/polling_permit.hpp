// Keeps the progress thread out of the engine and libfabric while the process forks, and once it exits.
//
// The library's lock cannot do that. The thread that forks or exits may be in a signal handler, and another
// may hold the lock for as long as it likes.
#pragma once

namespace moor::engine {

// The progress thread holds one while it polls. It takes the library's lock first, so it never blocks with
// it.
class PollingPermit {
public:
    PollingPermit();
    PollingPermit(const PollingPermit&) = delete;
    PollingPermit& operator=(const PollingPermit&) = delete;
    ~PollingPermit();

    // The holder must not poll if the first is true, and must finish soon if the second is.
    static bool is_revoked();
    static bool is_wanted_back();

    // `revoke` and `suspend` wait for the holder.
    static void revoke();
    static void restore();
    static void suspend();
    static void resume();
};

} // namespace moor::engine
