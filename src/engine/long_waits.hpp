// Keeps the progress thread out of the way while a thread of the program polls in a long wait.
//
// The awaited message would wake a listening progress thread, which would take the CPU just then. So the
// thread *parks*, and the end of the wait starts a timer that wakes it a little later.
#pragma once

#include "os/descriptor.hpp"

#include <atomic>
#include <optional>

namespace moor::engine {

class LongWaits {
public:
    // For the program's threads.
    void begin() { count_++; }
    void end();

    // For the progress thread, without the lock. If a long wait is under way, this returns a descriptor that
    // becomes readable after the last has ended. Call `unpark` after sleeping on it.
    std::optional<int> try_park();
    void unpark();

private:
    std::atomic<int> count_ = 0;
    std::atomic<bool> is_parked_ = false;
    os::Descriptor timer_;
};

} // namespace moor::engine
