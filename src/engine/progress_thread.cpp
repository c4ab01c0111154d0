#include "engine/progress_thread.hpp"

#include "engine/engine.hpp"
#include "engine/polling_permit.hpp"
#include "engine/progress_schedule.hpp"
#include "engine/watch.hpp"
#include "link/shm/doorbell.hpp"
#include "memory/driver_watch.hpp"
#include "os/thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <utility>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

using link::shm::Doorbell;

constexpr Duration infrequent_poll_interval = 10ms;

// A thread that wakes preempts the program only if its time slice is the shorter one. Otherwise it waits for
// the end of the program's, which takes milliseconds.
constexpr Duration progress_time_slice = 100us;

// Nor does it preempt if it has only just run, as the scheduler then finds it ahead of its share. So after it
// has served a request, it polls for this long for the origin's next.
constexpr Duration lingering = 150us;

// What the thread's most demanding user needs. It keeps the watch in all three.
enum class Duty : std::uint8_t { watch, infrequent, prompt };

struct ProgressThread {
    Engine& engine;
    Doorbell& rank_doorbell = engine.channel().shm_endpoint().doorbell(); // it listens on this one
    Doorbell own_doorbell = {};                                           // and naps on this one

    // The thread reads these without the lock, which would cost the program its bias.
    std::atomic<long> users = 0;
    std::atomic<long> prompt_users = 0;
    std::atomic<bool> has_to_stop = false;

    Watch watch{engine};
    ProgressSchedule schedule{Clock::now()};

    // For the next sleep, if it listens.
    Doorbell::Sequence armed = 0;
    channel::WaitDescriptors links = {};
    link::shm::DoorbellSocket socket = {};

    std::jthread thread = {};

    void run();
    void only_watch();
    void serve_infrequently();
    void serve_promptly();
    void take_turn(ProgressSchedule::Turn& turn);
    bool try_park(Duration limit);
    Duration keep_watch(Duration limit) { return std::min(limit, watch.look()); }
    void nap(Duration limit, Duty duty);
    Duty duty() const
    {
        return prompt_users != 0 ? Duty::prompt : users != 0 ? Duty::infrequent : Duty::watch;
    }
    bool is_stopping() const { return has_to_stop || PollingPermit::is_revoked(); }
    bool is_in(Duty expected) const { return !is_stopping() && duty() == expected; }
};

ProgressThread* running = nullptr;
thread_local bool is_this_thread = false;

void ProgressThread::run()
{
    is_this_thread = true;
    memory::stop_looking_in_this_thread();
    os::request_time_slice(progress_time_slice);
    while (!is_stopping()) {
        only_watch();
        serve_infrequently();
        serve_promptly();
    }
}

void ProgressThread::only_watch()
{
    while (is_in(Duty::watch)) {
        const Doorbell::Sequence sequence =
            own_doorbell.arm(); // so that the start of the watch is not missed
        const Duration limit = watch.look();
        if (is_in(Duty::watch)) {
            own_doorbell.sleep(sequence, limit);
        }
    }
}

// A thread that is inside MPI makes progress itself, so this does not compete for the lock.
void ProgressThread::serve_infrequently()
{
    while (is_in(Duty::infrequent)) {
        nap(keep_watch(infrequent_poll_interval), Duty::infrequent);
        for (bool has_worked = !is_stopping() && !library_lock.is_busy(); has_worked;) {
            const LockGuard guard;
            const PollingPermit permit;
            has_worked = !is_stopping() && engine.progress_internal() != InternalProgress::none;
        }
    }
}

// A program that is in the library is probably polling. But if it has made no progress during a whole sleep,
// it may be in calls that never poll.
void ProgressThread::serve_promptly()
{
    bool was_woken = false;
    std::uint32_t progress_count = engine.waiter().progress_count();
    while (is_in(Duty::prompt)) {
        const Duration max_sleep = keep_watch(infrequent_poll_interval); // before the turn arms anything
        if (!was_woken && library_lock.is_busy() && try_park(max_sleep)) {
            continue;
        }
        const std::uint32_t before = std::exchange(progress_count, engine.waiter().progress_count());
        ProgressSchedule::Turn turn = {was_woken};
        turn.left_it_to_program = library_lock.is_busy() && (turn.was_woken || progress_count != before);
        if (!turn.left_it_to_program) {
            take_turn(turn);
        }
        const ProgressSchedule::Sleep sleep = schedule.next(turn, Clock::now());
        const Duration limit = std::min(sleep.limit, max_sleep);
        if (sleep.listens) {
            was_woken = rank_doorbell.sleep(armed, limit, socket, links.all()) != Doorbell::Wake::timeout;
        } else {
            nap(limit, Duty::prompt);
            was_woken = false;
        }
    }
}

// Polls until nothing happens, and arms the doorbell and the links. It gives way to a program that wants the
// lock.
void ProgressThread::take_turn(ProgressSchedule::Turn& turn)
{
    const QuietGuard guard;
    const PollingPermit permit;
    channel::Channel& channel = engine.channel();
    armed = 0;
    for (Instant lingers_until = {};;) {
        const InternalProgress progress = is_stopping() ? InternalProgress::none : engine.progress_internal();
        if (progress != InternalProgress::none) {
            library_lock.wake_sleepers();
            turn.made_progress = true;
            armed = 0;
        }
        if (progress == InternalProgress::served) {
            turn.served = true;
            lingers_until = engine.waiter().is_oversubscribed() ? Instant() : Clock::now() + lingering;
        }
        if (is_stopping() || library_lock.is_contended() || PollingPermit::is_wanted_back()) {
            turn.left_it_to_program = true;
            return;
        }
        if (armed != 0) {
            turn.hears_everything = links.covers_all_links && (links.count == 0 || socket.try_open()) &&
                                    !engine.waiter().has_other_jobs() && !channel.has_backlog() &&
                                    !engine.waiter().has_data_in_flight();
            return;
        }
        if (progress == InternalProgress::none && Clock::now() >= lingers_until) {
            armed = rank_doorbell.arm();
            channel.shm_endpoint().scan_unwatched();
            links = channel.arm_links();
        }
    }
}

// The sleep has a limit, because the waiting thread may leave the library to run a callback.
bool ProgressThread::try_park(Duration limit)
{
    LongWaits& long_waits = engine.waiter().long_waits();
    const std::optional<int> timer = socket.try_open() ? long_waits.try_park() : std::nullopt;
    if (timer) {
        const Doorbell::Sequence sequence = own_doorbell.arm();
        if (!is_stopping()) {
            own_doorbell.sleep(sequence, limit, socket, {&*timer, 1});
        }
        long_waits.unpark();
    }
    return timer.has_value();
}

// Ends early if the thread must stop, or change its duty.
void ProgressThread::nap(Duration limit, Duty duty)
{
    const Doorbell::Sequence sequence = own_doorbell.arm();
    if (is_in(duty)) {
        own_doorbell.sleep(sequence, limit);
    }
}

void stop_thread()
{
    if (const std::unique_ptr<ProgressThread> stopped{std::exchange(running, nullptr)}) {
        stopped->has_to_stop = true;
        stopped->own_doorbell.ring();
        stopped->rank_doorbell.ring();
        library_lock.without([&] { stopped->thread.join(); });
    }
}

void stop_thread_if_unused()
{
    if (running != nullptr && running->users == 0 && !running->watch.is_on()) {
        stop_thread();
    }
}

// The child has no such thread, but an exit handler of the program's may still call MPI_Finalized.
void forget_thread_in_child()
{
    running = nullptr;
    PollingPermit::resume();
    library_lock.forget_other_threads();
}

void start_thread_if_needed(Engine& engine)
{
    [[maybe_unused]] static const int at_exit = std::atexit(PollingPermit::revoke);
    [[maybe_unused]] static const int at_fork =
        pthread_atfork(PollingPermit::suspend, PollingPermit::resume, forget_thread_in_child);
    if (running != nullptr) {
        return;
    }
    std::unique_ptr<ProgressThread> started(new ProgressThread{engine});
    started->thread = os::start_thread("moor-progress", "makes progress in the background",
                                       [self = started.get()](const std::stop_token&) { self->run(); });
    running = started.release();
}

} // namespace

void acquire_progress_thread(Engine& engine, ProgressMode mode)
{
    if (mode == ProgressMode::prompt) {
        library_lock.enable_for_progress_thread();
    } else {
        library_lock.bias_to_this_thread();
    }
    if (PollingPermit::is_revoked() && !is_progress_thread()) { // an exit handler opens a window or a file
        stop_thread();
        PollingPermit::restore();
    }
    start_thread_if_needed(engine);
    running->users++;
    running->prompt_users += mode == ProgressMode::prompt ? 1 : 0;
    running->own_doorbell.ring();
}

void release_progress_thread(ProgressMode mode)
{
    if (running == nullptr || running->users == 0) {
        return;
    }
    running->prompt_users -= mode == ProgressMode::prompt && running->prompt_users != 0 ? 1 : 0;
    running->users--;
    stop_thread_if_unused();
}

// A call may leave work behind, such as a send without room, of which no packet would tell the thread.
void start_async_progress(Engine& engine)
{
    acquire_progress_thread(engine);
    library_lock.ring_after_calls(&running->rank_doorbell);
    detail::has_async_progress = true;
}

void release_all_progress()
{
    detail::has_async_progress = false;
    library_lock.ring_after_calls(nullptr);
    if (running != nullptr) {
        running->prompt_users = 0;
        running->users = 0;
        stop_thread_if_unused();
    }
}

void start_watch(Engine& engine)
{
    if (!engine.channel().uses_network() || PollingPermit::is_revoked()) {
        return;
    }
    [[maybe_unused]] static const int once = std::atexit(PollingPermit::revoke); // libfabric is loaded now
    library_lock.allow_visits();
    start_thread_if_needed(engine);
    running->watch.set_on(true);
    running->own_doorbell.ring();
}

void stop_watch()
{
    if (running != nullptr) {
        running->watch.set_on(false);
        stop_thread_if_unused();
    }
}

bool is_progress_thread()
{
    return is_this_thread;
}

} // namespace moor::engine
