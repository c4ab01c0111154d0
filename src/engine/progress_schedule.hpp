// Decides how the progress thread sleeps while a window needs it. It reads no clock and makes no system call.
//
// The thread *listens*: a packet wakes it at once. But while the program is polling for itself, every packet
// would wake the thread in vain, and take the CPU from the program. After such a wake-up the thread *naps*
// instead, and nothing wakes it. Naps get longer for as long as the thread is not needed.
#pragma once

#include "util/clock.hpp"

namespace moor::engine {

class ProgressSchedule {
public:
    struct Sleep {
        bool listens = false;
        Duration limit = {};
    };

    // How one turn of the thread has gone.
    struct Turn {
        bool was_woken = false;          // its last sleep ended before the limit
        bool left_it_to_program = false; // which was in the library
        bool made_progress = false;
        bool served = false;           // a request to a window or a file
        bool hears_everything = false; // whatever needs a poll will wake a listener
    };

    explicit ProgressSchedule(Instant now) : last_progress_(now) {}

    Sleep next(const Turn& turn, Instant now);

private:
    Instant last_progress_;
    Duration nap_ = {};
    Sleep last_;
};

} // namespace moor::engine
