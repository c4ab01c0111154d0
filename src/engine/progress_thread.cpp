#include "engine/progress_thread.hpp"

#include "engine/engine.hpp"
#include "link/shm/doorbell.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// No network can wake it, so it looks now and then: soon after it had work, and seldom when idle.
constexpr Duration shortest_nap = 20us;
constexpr Duration longest_nap = 1ms;
constexpr int nap_fraction = 16;
constexpr Duration standby_nap = 10ms;

struct Helper {
    Engine& engine;
    pid_t process = getpid();
    pthread_t thread = {};
    long users = 0;
    std::atomic<long> prompt_users = 0;
    std::atomic<bool> is_stopping = false;
    link::shm::Doorbell bell = {}; // ends a nap when either of those changes
};

Helper* helper = nullptr;

// A thread that is inside MPI makes progress itself, so on standby it is left the lock.
void* help(void* argument)
{
    Helper& self = *static_cast<Helper*>(argument);
    for (Instant last_work = Clock::now();;) {
        const link::shm::Doorbell::Sequence ticket = self.bell.arm();
        const Duration nap = std::clamp((Clock::now() - last_work) / nap_fraction, shortest_nap, longest_nap);
        if (!self.is_stopping) {
            self.bell.sleep(ticket, self.prompt_users != 0 ? nap : standby_nap);
        }
        if (self.is_stopping) { // without the lock, which would cost the program's thread its bias
            break;
        }
        for (bool has_worked = self.prompt_users != 0 || !library_lock.is_taken(); has_worked;) {
            const Guard guard;
            has_worked = !self.is_stopping && self.engine.progress_internal();
            if (has_worked) {
                last_work = Clock::now();
            }
        }
    }
    return nullptr;
}

// Before libfabric's own exit handlers run. A forked child has no such thread, and may not take the lock.
void stop_at_exit()
{
    if (helper != nullptr && helper->process == getpid() && !is_progress_thread()) {
        const Guard guard;
        stop_progress_thread();
    }
}

void start(Engine& engine)
{
    [[maybe_unused]] static const int once = std::atexit(stop_at_exit);
    std::unique_ptr<Helper> started(new Helper{engine});

    // The program's signals are for its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&started->thread, nullptr, help, started.get());
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) {
        errno = error;
        fail_system("cannot start the thread that serves windows and files (see ulimit -u)");
    }
    pthread_setname_np(started->thread, "moor-progress");
    helper = started.release();
}

} // namespace

void acquire_progress_thread(Engine& engine, ProgressMode attention)
{
    if (attention == ProgressMode::prompt) {
        library_lock.enable();
    } else {
        library_lock.bias_to_this_thread();
    }
    if (helper == nullptr) {
        start(engine);
    }
    helper->users++;
    if (attention == ProgressMode::prompt && helper->prompt_users++ == 0) {
        helper->bell.ring();
    }
}

void release_progress_thread(ProgressMode attention)
{
    if (helper == nullptr) {
        return;
    }
    helper->prompt_users -= attention == ProgressMode::prompt ? 1 : 0;
    if (--helper->users == 0) {
        stop_progress_thread();
    }
}

bool is_progress_thread()
{
    return helper != nullptr && pthread_equal(helper->thread, pthread_self()) != 0;
}

void stop_progress_thread()
{
    if (const std::unique_ptr<Helper> stopped{std::exchange(helper, nullptr)}) {
        stopped->is_stopping = true;
        stopped->bell.ring();
        library_lock.without([&] { pthread_join(stopped->thread, nullptr); });
    }
}

} // namespace moor::engine
