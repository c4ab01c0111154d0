// How a process leaves its job: by MPI_Finalize, by its last session, at exit, or by aborting.
#include "base/log.hpp"
#include "engine/kin.hpp"
#include "engine/runtime.hpp"
#include "engine/severance.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// Between polls in the closing fence, where peers may still need acknowledgements. It grows with the wait.
constexpr Duration least_fence_patience = 1ms;
constexpr Duration most_fence_patience = 20ms;

// Messages that can never be delivered must not keep a rank from finalizing.
template <class Action>
void unless_severed(Engine& engine, Action action)
{
    try {
        if (!engine.is_severed()) {
            action();
        }
    } catch (const Severance&) { // the hub has reported it
    }
}

} // namespace

void Runtime::release(Parting parting)
{
    const bool is_last = --clients_ == 0;
    if (is_last && (parting == Parting::together || exit_status_ == 0)) {
        leave();
    } else if (is_last) {
        go_idle();
    } else if (parting == Parting::together) { // other ranks may have no session open, and wait for this one
        pass_fence();
        membership_->rejoin();
    } else {
        unless_severed(*engine_, [this] {
            engine_->channel().send_receipts(); // for the ranks whose last session this is
            engine_->progress();
            engine_->flush_backlog();
        });
    }
    if (is_last && exit_status_) {
        prepare_for_exit();
    }
}

// A spawned job keeps its parent from one session to the next.
void Runtime::go_idle()
{
    // While this waits, another thread may open a session, and may finalize that too.
    const auto is_overtaken = [this] { return clients_ != 0 || is_idle_; };
    unless_severed(*engine_, [&] {
        channel::Channel& channel = engine_->channel();
        engine_->finish_sends();
        channel.ask_for_receipts();
        engine_->wait_until([&] {
            channel.send_receipts();
            return channel.has_all_receipts() || is_overtaken();
        });
        if (kin_ && !is_overtaken()) {
            kin_->part_with_all(identity().brood != 0 ? channel::Farewell::for_a_while
                                                      : channel::Farewell::for_good);
        }
    });
    if (is_overtaken()) {
        return;
    }
    if (kin_ && !engine_->is_severed()) {
        kin_->close_lifelines();
    }
    membership_->go_idle();
    is_idle_ = true;
}

// Nobody closes an endpoint until everybody's messages have been acknowledged, and everybody keeps
// polling until then: providers lose data that was sent just before a close.
void Runtime::leave()
{
    unless_severed(*engine_, [this] {
        engine_->drain();
        if (kin_) {
            kin_->part_with_all(channel::Farewell::for_good);
        }
    });
    if (kin_ && engine_->is_severed()) { // they would wait for this process for ever
        abort(1, "the job has lost its network while it was connected to others, and has been ended");
    }
    pass_fence();
    if (kin_) {
        kin_->close_lifelines();
    }
    has_left_ = true;
}

void Runtime::pass_fence()
{
    membership_->begin_leaving();
    Duration patience = Duration::zero();
    while (!membership_->has_left(patience)) {
        try {
            if (kin_) {
                kin_->check_lifelines();
            }
        } catch (const Error& error) {
            give_up(error.what());
        }
        witness_->observe(*engine_, {.manner = Focus::Manner::leaving}, Clock::now());
        bool has_moved = false;
        unless_severed(*engine_, [&] { has_moved = engine_->progress(); });
        patience = has_moved ? Duration::zero()
                             : std::clamp(patience * 9 / 8, least_fence_patience, most_fence_patience);
    }
    engine_->channel().note_fence();
}

// A rank that fails does not wait in the fence: the others may be waiting for it in another session.
void Runtime::at_exit(int status, void* /*unused*/)
{
    Runtime& runtime = *current_;
    if (runtime.process_ != getpid() || runtime.is_aborting_) {
        return;
    }
    runtime.exit_status_ = status;              // a static object's destructor may still finalize
    if (status != 0 && runtime.clients_ != 0) { // another thread may hold the lock
        return;
    }
    const Guard guard{Guard::Always()};
    try {
        if (runtime.clients_ == 0 && !runtime.has_left_ && status == 0) {
            runtime.leave();
        }
        if (runtime.clients_ == 0) {
            runtime.prepare_for_exit();
        }
    } catch (const std::exception& error) {
        abort(1, error.what());
    }
}

// The wait for spawned jobs comes after libfabric has been torn down, which its threads would not survive.
void Runtime::prepare_for_exit()
{
    if (engine_->channel().uses_network() && membership_->must_await_spawned_jobs()) {
        engine_->channel().close_links();
        has_closed_links_ = true;
    }
}

// It is registered as the library loads, so that it runs after the program's own handlers and destructors. A
// child may be waiting for what those write.
const int Runtime::last_exit_handler_ = on_exit(await_spawned_jobs, nullptr);

void Runtime::await_spawned_jobs(int status, void* /*unused*/)
{
    Runtime* runtime = current_;
    if (runtime == nullptr || runtime->process_ != getpid() || runtime->is_aborting_ ||
        !(runtime->has_left_ || runtime->is_idle_)) {
        return;
    }
    runtime->engine_->channel().close_annexes();
    if (runtime->membership_->must_await_spawned_jobs()) {
        fcloseall(); // in glibc it only flushes, as exit is about to, and the streams stay usable
    }
    if (const int failure = runtime->membership_->await_spawned_jobs(); failure != 0 && status == 0) {
        std::exit(failure); // glibc goes on with the handlers that are left
    }
}

void Runtime::abort(int status, std::string_view message)
{
    // An exit status has eight bits, and a failure must not look like success.
    const auto low_byte = static_cast<std::uint8_t>(status);
    status = low_byte == 0 && status != 0 ? 1 : low_byte;
    std::fflush(nullptr);
    if (current_ == nullptr) {
        report(message);
        _exit(status);
    }
    current_->is_aborting_ = true;
    current_->membership_->abort(status, message);
    __builtin_unreachable(); // GCC ignores [[noreturn]] on a virtual call
}

} // namespace moor::engine
