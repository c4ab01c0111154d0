#include "link/ofi/rxd_progress.hpp"

#include <unistd.h>

#include <csignal>

namespace moor::link::ofi {
namespace {

constexpr auto time_between_polls = std::chrono::seconds(5);

// libfabric takes its providers apart as the process exits, and a rank's last links are never closed.
class ExitGate {
public:
    static ExitGate& get()
    {
        static ExitGate& gate = *new ExitGate();
        return gate;
    }

    void poll(fid_cq* queue)
    {
        const std::lock_guard lock(mutex_);
        if (!is_shut_) {
            fi_cq_read(queue, nullptr, 0);
        }
    }

private:
    ExitGate()
    {
        std::atexit([] { get().shut(); });
    }

    void shut()
    {
        if (getpid() == process_) { // a forked child has no keeper, and may find the mutex locked
            const std::lock_guard lock(mutex_);
            is_shut_ = true;
        }
    }

    pid_t process_ = getpid();
    std::mutex mutex_;
    bool is_shut_ = false;
};

} // namespace

RxdProgress::RxdProgress(fid_cq* queue)
{
    ExitGate::get();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); // signals are for the program's threads
    thread_ = std::thread([this, queue] { keep(queue); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

RxdProgress::~RxdProgress()
{
    {
        const std::lock_guard lock(mutex_);
        is_ending_ = true;
    }
    ending_.notify_one();
    thread_.join();
}

void RxdProgress::keep(fid_cq* queue)
{
    std::unique_lock lock(mutex_);
    while (!ending_.wait_for(lock, time_between_polls, [this] { return is_ending_; })) {
        ExitGate::get().poll(queue);
    }
}

} // namespace moor::link::ofi
