#include "rma/progress_thread.hpp"

#include "engine/engine.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace moor::rma {
namespace {

using namespace std::chrono_literals;

// No network can wake it, so it looks now and then: soon after it had work, and seldom when idle.
constexpr Duration shortest_nap = 20us;
constexpr Duration longest_nap = 1ms;
constexpr int nap_fraction = 16;

struct Helper {
    engine::Engine& engine;
    pid_t process = getpid();
    pthread_t thread = {};
    long users = 1;
    bool is_stopping = false;
};

Helper* helper = nullptr;

void* help(void* argument)
{
    Helper& self = *static_cast<Helper*>(argument);
    for (Instant last_work = Clock::now();;) {
        std::this_thread::sleep_for(
            std::clamp((Clock::now() - last_work) / nap_fraction, shortest_nap, longest_nap));
        for (bool has_worked = true; has_worked;) {
            const engine::Guard guard;
            if (self.is_stopping) {
                return nullptr;
            }
            has_worked = self.engine.progress_unseen();
            if (has_worked) {
                last_work = Clock::now();
            }
        }
    }
}

// Before libfabric's own exit handlers run. A forked child has no such thread, and may not take the lock.
void stop_at_exit()
{
    if (helper != nullptr && helper->process == getpid() &&
        pthread_equal(helper->thread, pthread_self()) == 0) {
        const engine::Guard guard;
        stop_progress_thread();
    }
}

} // namespace

void need_progress_thread(engine::Engine& engine)
{
    if (helper != nullptr) {
        helper->users++;
        return;
    }
    [[maybe_unused]] static const int once = std::atexit(stop_at_exit);
    engine::library_lock.enable();
    auto started = std::make_unique<Helper>(Helper{engine});

    // The program's signals are for its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&started->thread, nullptr, help, started.get());
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) {
        errno = error;
        fail_system("cannot start the thread that serves the window (see ulimit -u)");
    }
    pthread_setname_np(started->thread, "moor-progress");
    helper = started.release();
}

void release_progress_thread()
{
    if (helper != nullptr && --helper->users == 0) {
        stop_progress_thread();
    }
}

void stop_progress_thread()
{
    if (const std::unique_ptr<Helper> stopped{std::exchange(helper, nullptr)}) {
        stopped->is_stopping = true;
        engine::library_lock.without([&] { pthread_join(stopped->thread, nullptr); });
    }
}

} // namespace moor::rma
