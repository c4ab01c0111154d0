// Starts the library's background threads, which must never receive the program's signals.
#pragma once

#include "util/clock.hpp"

#include <csignal>
#include <functional>
#include <stop_token>
#include <string_view>
#include <thread>

namespace moor::os {

// Blocks all signals in the calling thread until it is destroyed. A new thread or child inherits the mask.
class BlockedSignals {
public:
    BlockedSignals();
    BlockedSignals(const BlockedSignals&) = delete;
    ~BlockedSignals();

private:
    sigset_t previous_ = {};
};

// Runs `body` in a new thread with all signals blocked. `name`, of at most 15 characters, shows in ps and in
// debuggers. On failure it throws the Error "cannot start the thread that PURPOSE".
std::jthread start_thread(const char* name, std::string_view purpose,
                          std::function<void(const std::stop_token&)> body);

// Asks the scheduler for this time slice for the calling thread, which does not change its share of the CPU.
// Linux before 6.12 ignores that.
void request_time_slice(Duration slice);

} // namespace moor::os
