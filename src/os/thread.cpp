#include "os/thread.hpp"

#include "util/error.hpp"

#include <pthread.h>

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

} // namespace moor::os
