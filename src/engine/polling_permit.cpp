#include "engine/polling_permit.hpp"

#include <unistd.h>

#include <atomic>
#include <mutex>

namespace moor::engine {
namespace {

constinit std::mutex mutex;
constinit std::atomic<pid_t> process_of_holder = 0;
constinit std::atomic<bool> revoked = false;
constinit std::atomic<bool> is_suspending = false;

// A provider may call exit or fork from within a poll.
thread_local bool is_holder = false;

} // namespace

PollingPermit::PollingPermit()
{
    static const pid_t process = getpid();
    process_of_holder = process;
    mutex.lock();
    is_holder = true;
}

PollingPermit::~PollingPermit()
{
    is_holder = false;
    mutex.unlock();
}

bool PollingPermit::is_revoked()
{
    return revoked;
}

bool PollingPermit::is_wanted_back()
{
    return revoked || is_suspending;
}

// A child that was made without the handlers of fork may find the mutex locked.
void PollingPermit::revoke()
{
    revoked = true;
    if (!is_holder && process_of_holder == getpid()) {
        const std::lock_guard after_holder(mutex);
    }
}

void PollingPermit::restore()
{
    revoked = false;
}

void PollingPermit::suspend()
{
    if (!is_holder) {
        is_suspending = true;
        mutex.lock();
        is_suspending = false;
    }
}

void PollingPermit::resume()
{
    if (!is_holder) {
        mutex.unlock();
    }
}

} // namespace moor::engine
