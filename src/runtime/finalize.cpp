// How a process leaves its job: by MPI_Finalize, by its last session, at exit, or by aborting.
#include "engine/network_failure.hpp"
#include "engine/progress_thread.hpp"
#include "link/ofi/domain_cache.hpp"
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

// The poll interval in the closing fence, where peers may still need acks. It grows with the wait.
constexpr Duration min_fence_interval = 1ms;
constexpr Duration max_fence_interval = 20ms;

// Skips or abandons the action once the network has failed: undeliverable messages must not keep a rank from
// finalizing.
template <class Action>
void unless_network_failed(engine::Engine& engine, Action action)
{
    try {
        if (!engine.has_network_failed()) {
            action();
        }
    } catch (const engine::NetworkFailure&) { // the hub has reported it
    }
}

} // namespace

void Runtime::release(ReleaseMode mode)
{
    const bool is_last = --clients_ == 0;
    if (is_last && (mode == ReleaseMode::collective || exit_status_ == 0)) {
        finalize();
    } else if (is_last) {
        go_idle();
    } else if (mode == ReleaseMode::collective) {
        // Other ranks may have no session open, and then wait for this one.
        pass_fence();
        job_client_->rejoin();
    } else {
        unless_network_failed(*engine_, [this] {
            engine_->channel().send_acks(); // for the ranks that are finalizing their last session
            engine_->progress();
            engine_->flush_backlog();
        });
    }
    if (is_last && exit_status_) {
        prepare_for_exit();
    }
}

// Ends the last session without a fence. A spawned job disconnects only temporarily, because it keeps its
// parent from one session to the next.
void Runtime::go_idle()
{
    // While this waits, another thread may open a session, and may finalize that too.
    const auto is_superseded = [this] { return clients_ != 0 || is_idle_; };
    unless_network_failed(*engine_, [&] {
        channel::Channel& channel = engine_->channel();
        engine_->finish_sends();
        channel.request_acks();
        engine_->wait_until([&] {
            channel.send_acks();
            return channel.is_all_acked() || is_superseded();
        });
        if (remote_jobs_ && !is_superseded()) {
            remote_jobs_->disconnect_all(identity().spawn_id != 0 ? channel::Disconnect::temporary
                                                                  : channel::Disconnect::permanent);
        }
    });
    if (is_superseded()) {
        return;
    }
    if (remote_jobs_ && !engine_->has_network_failed()) {
        remote_jobs_->close_watches();
    }
    job_client_->go_idle();
    is_idle_ = true;
}

// No rank closes an endpoint until every rank's messages have been acknowledged, and all keep polling until
// then. Providers lose data that was sent just before a close.
void Runtime::finalize()
{
    unless_network_failed(*engine_, [this] {
        engine_->drain();
        if (remote_jobs_) {
            remote_jobs_->disconnect_all(channel::Disconnect::permanent);
        }
    });
    if (remote_jobs_ && engine_->has_network_failed()) { // other jobs would wait for this process for ever
        abort(1, "the job has lost its network while it was connected to others, and has been ended");
    }
    pass_fence();
    if (remote_jobs_) {
        remote_jobs_->close_watches();
    }
    is_finalized_ = true;
    engine::stop_watch();
}

void Runtime::pass_fence()
{
    job_client_->enter_fence();
    Duration interval = Duration::zero();
    while (!job_client_->await_fence(interval)) {
        try {
            if (remote_jobs_) {
                remote_jobs_->check_watches();
            }
        } catch (const Error& error) {
            fail_job(error.what());
        }
        wait_reporter_->observe(*engine_, {.mode = engine::WaitState::Mode::finalizing}, Clock::now());
        engine_->request_due_path_check(Clock::now());
        bool made_progress = false;
        unless_network_failed(*engine_, [&] { made_progress = engine_->progress(); });
        interval = made_progress ? Duration::zero()
                                 : std::clamp(interval * 9 / 8, min_fence_interval, max_fence_interval);
    }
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
    const engine::LockGuard guard;
    try {
        if (runtime.clients_ == 0 && !runtime.is_finalized_ && status == 0) {
            runtime.finalize();
        }
        if (runtime.clients_ == 0) {
            runtime.prepare_for_exit();
        }
    } catch (const std::exception& error) {
        abort(1, error.what());
    }
}

// A process that has to wait for spawned jobs closes its links now. That wait comes after libfabric's own
// exit handler, which the providers' threads would not survive.
void Runtime::prepare_for_exit()
{
    if (engine_->channel().uses_network() && job_client_->must_await_spawned_jobs()) {
        engine::stop_watch();
        engine_->channel().close_links();
        domains_.reset();
        has_closed_links_ = true;
    }
}

// This handler is registered as the library loads, so that it runs after the program's own handlers and
// destructors. A child job may be waiting for what those write.
const int Runtime::last_exit_handler_ = on_exit(await_spawned_jobs, nullptr);

void Runtime::await_spawned_jobs(int status, void* /*unused*/)
{
    Runtime* runtime = current_;
    if (runtime == nullptr || runtime->process_ != getpid() || runtime->is_aborting_ ||
        !(runtime->is_finalized_ || runtime->is_idle_)) {
        return;
    }
    runtime->engine_->channel().close_inter_job_segments();
    if (runtime->job_client_->must_await_spawned_jobs()) {
        fcloseall(); // in glibc it only flushes, as exit is about to, and the streams stay usable
    }
    if (const int failure = runtime->job_client_->await_spawned_jobs(); failure != 0 && status == 0) {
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
    current_->job_client_->abort(status, message);
    __builtin_unreachable(); // GCC ignores [[noreturn]] on a virtual call
}

} // namespace moor::runtime
