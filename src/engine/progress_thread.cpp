#include "engine/progress_thread.hpp"

#include "engine/engine.hpp"
#include "engine/progress_schedule.hpp"
#include "link/shm/doorbell.hpp"
#include "os/thread.hpp"

#include <unistd.h>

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

struct ProgressThread {
    Engine& engine;
    Doorbell& rank_doorbell = engine.channel().shm_endpoint().doorbell(); // it listens on this one
    Doorbell own_doorbell = {};                                           // and naps on this one
    pid_t process = getpid();
    long users = 0;
    std::atomic<long> prompt_users = 0;
    std::atomic<bool> is_stopping = false; // read without the lock, which would cost the program its bias
    ProgressSchedule schedule{Clock::now()};

    // For the next sleep, if it listens.
    Doorbell::Sequence armed = 0;
    channel::WaitDescriptors links = {};
    link::shm::DoorbellSocket socket = {};

    std::jthread thread = {};

    void run();
    void serve_infrequently();
    void serve_promptly();
    void take_turn(ProgressSchedule::Turn& turn);
    bool try_park();
    void nap(Duration limit, ProgressMode mode);
    ProgressMode mode() const { return prompt_users != 0 ? ProgressMode::prompt : ProgressMode::infrequent; }
    bool is_in(ProgressMode expected) const { return !is_stopping && mode() == expected; }
};

ProgressThread* running = nullptr;

void ProgressThread::run()
{
    os::request_time_slice(progress_time_slice);
    while (!is_stopping) {
        serve_infrequently();
        serve_promptly();
    }
}

// A thread that is inside MPI makes progress itself, so this does not compete for the lock.
void ProgressThread::serve_infrequently()
{
    while (is_in(ProgressMode::infrequent)) {
        nap(infrequent_poll_interval, ProgressMode::infrequent);
        for (bool has_worked = !is_stopping && !library_lock.is_busy(); has_worked;) {
            const Guard guard;
            has_worked = !is_stopping && engine.progress_internal() != InternalProgress::none;
        }
    }
}

// A program that is in the library is probably polling. But if it has made no progress during a whole sleep,
// it may be in calls that never poll.
void ProgressThread::serve_promptly()
{
    bool was_woken = false;
    std::uint32_t progress_count = engine.waiter().progress_count();
    while (is_in(ProgressMode::prompt)) {
        if (!was_woken && library_lock.is_busy() && try_park()) {
            continue;
        }
        const std::uint32_t before = std::exchange(progress_count, engine.waiter().progress_count());
        ProgressSchedule::Turn turn = {was_woken};
        turn.left_it_to_program = library_lock.is_busy() && (turn.was_woken || progress_count != before);
        if (!turn.left_it_to_program) {
            take_turn(turn);
        }
        const ProgressSchedule::Sleep sleep = schedule.next(turn, Clock::now());
        if (sleep.listens) {
            was_woken =
                rank_doorbell.sleep(armed, sleep.limit, socket, links.all()) != Doorbell::Wake::timeout;
        } else {
            nap(sleep.limit, ProgressMode::prompt);
            was_woken = false;
        }
    }
}

// Polls until nothing happens, and arms the doorbell and the links. It gives way to a program that wants the
// lock.
void ProgressThread::take_turn(ProgressSchedule::Turn& turn)
{
    const QuietGuard guard;
    channel::Channel& channel = engine.channel();
    armed = 0;
    for (Instant lingers_until = {};;) {
        const InternalProgress progress = is_stopping ? InternalProgress::none : engine.progress_internal();
        if (progress != InternalProgress::none) {
            library_lock.wake_sleepers();
            turn.made_progress = true;
            armed = 0;
        }
        if (progress == InternalProgress::served) {
            turn.served = true;
            lingers_until = engine.waiter().is_oversubscribed() ? Instant() : Clock::now() + lingering;
        }
        if (is_stopping || library_lock.is_contended()) {
            turn.left_it_to_program = true;
            return;
        }
        if (armed != 0) {
            turn.hears_everything = links.covers_all_links && (links.count == 0 || socket.try_open()) &&
                                    !engine.waiter().has_other_jobs() && !channel.has_backlog() &&
                                    !channel.has_bulk_in_flight();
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
bool ProgressThread::try_park()
{
    LongWaits& long_waits = engine.waiter().long_waits();
    const std::optional<int> timer = socket.try_open() ? long_waits.try_park() : std::nullopt;
    if (timer) {
        const Doorbell::Sequence sequence = own_doorbell.arm();
        if (!is_stopping) {
            own_doorbell.sleep(sequence, infrequent_poll_interval, socket, {&*timer, 1});
        }
        long_waits.unpark();
    }
    return timer.has_value();
}

// Ends early if the thread must stop, or change its mode.
void ProgressThread::nap(Duration limit, ProgressMode mode)
{
    const Doorbell::Sequence sequence = own_doorbell.arm();
    if (is_in(mode)) {
        own_doorbell.sleep(sequence, limit);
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
        library_lock.enable_for_progress_thread();
    } else {
        library_lock.bias_to_this_thread();
    }
    if (running == nullptr) {
        start_progress_thread(engine);
    }
    running->users++;
    if (mode == ProgressMode::prompt && running->prompt_users++ == 0) {
        running->own_doorbell.ring();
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
        stopped->own_doorbell.ring();
        stopped->rank_doorbell.ring();
        library_lock.without([&] { stopped->thread.join(); });
    }
}

} // namespace moor::engine
