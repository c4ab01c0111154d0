// How a process leaves its job: by MPI_Finalize, by its last session, at exit, or by aborting.
#include "engine/network_failure.hpp"
#include "runtime/remote_jobs.hpp"
#include "runtime/runtime.hpp"
#include "util/log.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace moor::runtime {
namespace {

using namespace std::chrono_literals;

// Between polls in the closing fence, where peers may still need acknowledgements. It grows with the wait.
constexpr Duration least_fence_patience = 1ms;
constexpr Duration most_fence_patience = 20ms;

// Messages that can never be delivered must not keep a rank from finalizing.
template <class Action>
void unless_severed(engine::Engine& engine, Action action)
{
    try {
        if (!engine.has_network_failed()) {
            action();
        }
    } catch (const engine::NetworkFailure&) { // the hub has reported it
    }
}

} // namespace

void Runtime::release(ReleaseMode parting)
{
    const bool is_last = --clients_ == 0;
    if (is_last && (parting == ReleaseMode::collective || exit_status_ == 0)) {
        leave();
    } else if (is_last) {
        go_idle();
    } else if (parting ==
               ReleaseMode::collective) { // other ranks may have no session open, and wait for this one
        pass_fence();
        membership_->rejoin();
    } else {
        unless_severed(*engine_, [this] {
            engine_->channel().send_acks(); // for the ranks whose last session this is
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
        channel.request_acks();
        engine_->wait_until([&] {
            channel.send_acks();
            return channel.is_all_acked() || is_overtaken();
        });
        if (remote_jobs_ && !is_overtaken()) {
            remote_jobs_->part_with_all(identity().spawn_id != 0 ? channel::Disconnect::temporary
                                                                 : channel::Disconnect::permanent);
        }
    });
    if (is_overtaken()) {
        return;
    }
    if (remote_jobs_ && !engine_->has_network_failed()) {
        remote_jobs_->close_lifelines();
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
        if (remote_jobs_) {
            remote_jobs_->part_with_all(channel::Disconnect::permanent);
        }
    });
    if (remote_jobs_ && engine_->has_network_failed()) { // they would wait for this process for ever
        abort(1, "the job has lost its network while it was connected to others, and has been ended");
    }
    pass_fence();
    if (remote_jobs_) {
        remote_jobs_->close_lifelines();
    }
    has_left_ = true;
}

void Runtime::pass_fence()
{
    membership_->enter_fence();
    Duration patience = Duration::zero();
    while (!membership_->await_fence(patience)) {
        try {
            if (remote_jobs_) {
                remote_jobs_->check_lifelines();
            }
        } catch (const Error& error) {
            fail_job(error.what());
        }
        wait_reporter_->observe(*engine_, {.mode = engine::WaitState::Mode::finalizing}, Clock::now());
        bool has_moved = false;
        unless_severed(*engine_, [&] { has_moved = engine_->progress(); });
        patience = has_moved ? Duration::zero()
                             : std::clamp(patience * 9 / 8, least_fence_patience, most_fence_patience);
    }
    engine_->channel().on_fence_passed();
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
    const engine::Guard guard{engine::Guard::Always()};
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
    runtime->engine_->channel().close_inter_job_segments();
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

} // namespace moor::runtime
