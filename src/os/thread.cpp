#include "os/thread.hpp"

#include "util/error.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <system_error>

namespace moor::os {

BlockedSignals::BlockedSignals()
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

BlockedSignals::~BlockedSignals()
{
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

std::jthread start_thread(const char* name, std::string_view purpose,
                          std::function<void(const std::stop_token&)> body)
{
    try {
        const BlockedSignals blocked;
        std::jthread thread(std::move(body));
        pthread_setname_np(thread.native_handle(), name);
        return thread;
    } catch (const std::system_error& error) {
        fail("cannot start the thread that {} (see ulimit -u): {}", purpose, error.code().message());
    }
}

void request_time_slice(Duration slice)
{
    // The kernel's struct sched_attr, whose header conflicts with the C library's.
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime, deadline, period;
    } attributes = {};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = std::chrono::nanoseconds(slice).count();
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

} // namespace moor::os
