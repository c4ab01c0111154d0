#include "link/ofi/rxd_progress.hpp"

#include "os/thread.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace moor::link::ofi {
namespace {

constexpr auto time_between_polls = std::chrono::seconds(5);

// Stops all polling at exit. libfabric unloads its providers then, and a rank's last links are never closed.
class ExitGuard {
public:
    static ExitGuard& get()
    {
        static ExitGuard& guard = *new ExitGuard();
        return guard;
    }

    void poll(fid_cq* queue)
    {
        const std::lock_guard lock(mutex_);
        if (!is_exiting_) {
            fi_cq_read(queue, nullptr, 0);
        }
    }

private:
    ExitGuard()
    {
        std::atexit([] { get().stop_polling(); });
    }

    void stop_polling()
    {
        if (getpid() == process_) { // a forked child has no such thread, and may find the mutex locked
            const std::lock_guard lock(mutex_);
            is_exiting_ = true;
        }
    }

    pid_t process_ = getpid();
    std::mutex mutex_;
    bool is_exiting_ = false;
};

void poll_until_stopped(fid_cq* queue, const std::stop_token& stop)
{
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, time_between_polls, [&] { return stop.stop_requested(); })) {
        ExitGuard::get().poll(queue);
    }
}

} // namespace

RxdProgress::RxdProgress(fid_cq* queue)
{
    ExitGuard::get(); // registers its exit handler now, after libfabric's, so that it runs first
    thread_ = os::start_thread("moor-rxd", "keeps ofi_rxd responsive",
                               [queue](const std::stop_token& stop) { poll_until_stopped(queue, stop); });
}

} // namespace moor::link::ofi
