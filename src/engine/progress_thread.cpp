#include "engine/progress_thread.hpp"

#include "engine/engine.hpp"
#include "link/shm/doorbell.hpp"
#include "os/thread.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// No network can wake the thread, so it polls now and then: soon after it had work, and seldom when idle.
constexpr Duration min_poll_interval = 20us;
constexpr Duration max_poll_interval = 1ms;
constexpr int idle_time_fraction = 16;
constexpr Duration infrequent_poll_interval = 10ms;

struct ProgressThread {
    Engine& engine;
    pid_t process = getpid();
    long users = 0;
    std::atomic<long> prompt_users = 0;
    std::atomic<bool> is_stopping = false;
    link::shm::Doorbell doorbell = {}; // ends a sleep when either of those two changes
    std::jthread thread = {};

    void run();
};

ProgressThread* running = nullptr;

// A thread that is inside MPI makes progress itself. So with no prompt user, this thread does not compete
// for a lock that is taken.
void ProgressThread::run()
{
    for (Instant last_work = Clock::now();;) {
        const link::shm::Doorbell::Sequence armed = doorbell.arm();
        const Duration interval =
            std::clamp((Clock::now() - last_work) / idle_time_fraction, min_poll_interval, max_poll_interval);
        if (!is_stopping) {
            doorbell.sleep(armed, prompt_users != 0 ? interval : infrequent_poll_interval);
        }
        if (is_stopping) { // tested without the lock, since taking it would cost the program's thread its
                           // bias
            break;
        }
        for (bool has_worked = prompt_users != 0 || !library_lock.is_taken(); has_worked;) {
            const Guard guard;
            has_worked = !is_stopping && engine.progress_internal();
            if (has_worked) {
                last_work = Clock::now();
            }
        }
    }
}

// Runs before libfabric's own exit handlers. A forked child has no such thread, and may not take the lock.
void stop_at_exit()
{
    if (running != nullptr && running->process == getpid() && !is_progress_thread()) {
        const Guard guard;
        stop_progress_thread();
    }
}

void start_progress_thread(Engine& engine)
{
    [[maybe_unused]] static const int once = std::atexit(stop_at_exit);
    std::unique_ptr<ProgressThread> started(new ProgressThread{engine});
    started->thread = os::start_thread("moor-progress", "serves windows and files",
                                       [self = started.get()](const std::stop_token&) { self->run(); });
    running = started.release();
}

} // namespace

void acquire_progress_thread(Engine& engine, ProgressMode mode)
{
    if (mode == ProgressMode::prompt) {
        library_lock.enable();
    } else {
        library_lock.bias_to_this_thread();
    }
    if (running == nullptr) {
        start_progress_thread(engine);
    }
    running->users++;
    if (mode == ProgressMode::prompt && running->prompt_users++ == 0) {
        running->doorbell.ring();
    }
}

void release_progress_thread(ProgressMode mode)
{
    if (running == nullptr) {
        return;
    }
    running->prompt_users -= mode == ProgressMode::prompt ? 1 : 0;
    if (--running->users == 0) {
        stop_progress_thread();
    }
}

bool is_progress_thread()
{
    return running != nullptr && running->thread.get_id() == std::this_thread::get_id();
}

void stop_progress_thread()
{
    if (const std::unique_ptr<ProgressThread> stopped{std::exchange(running, nullptr)}) {
        stopped->is_stopping = true;
        stopped->doorbell.ring();
        library_lock.without([&] { stopped->thread.join(); });
    }
}

} // namespace moor::engine
