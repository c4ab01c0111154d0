#include "agent/prober_process.hpp"

#include "os/kill_deadline.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>

namespace moor::agent {
namespace {

// libfabric and its providers may be on a file server that the whole cluster is reading at once.
constexpr auto load_timeout = std::chrono::seconds(100);

// Loading normally takes under half a second. A node that needs much longer will also be slow to pin a
// provider's buffer pools.
constexpr Duration slow_load = std::chrono::seconds(1);
constexpr Duration max_extra_timeout = std::chrono::seconds(30);

} // namespace

ProberProcess::ProberProcess(os::EventLoop& loop, Children& children, const os::Environment& environment,
                             const prober::Load& load, Handlers handlers)
    : loop_(loop), children_(children), handlers_(std::move(handlers))
{
    auto [ours, theirs] = os::socket_pair();
    pid_ = os::start_child({{rpc::agent_program(rpc::CallerLocation::agent), "prober"},
                            environment,
                            {-1, -1, -1, theirs.get()}});
    process_ = os::Process(pid_);
    exit_watch_ = children.await(pid_, [this](int status) {
        const std::string detail = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                       : "the process " + os::describe_wait_status(status);
        // Let the event loop read the prober's last messages first. They show which NIC it was opening.
        exit_watch_ = loop_.after(std::chrono::milliseconds(1),
                                  [this, detail] { report_death(plan::FailureMode::crashed, detail); });
    });
    const auto received = [this](const rpc::Frame& frame) {
        if (is_killed_) {
            return;
        }
        deadline_ = {};
        if (!extra_timeout_) {
            cpu_wait_ = run_queue_time();
            const Duration loading = Clock::now() - started_ - cpu_wait_;
            extra_timeout_ = std::clamp(4 * (loading - slow_load), Duration::zero(), max_extra_timeout);
        }
        const auto handler = handlers_.received;
        handler(frame);
    };
    connection_.emplace(loop, rpc::Connection(std::move(ours)),
                        rpc::AsyncConnection::Handlers{received, [](const std::string&) {}});
    send(load);
    expect_reply(load_timeout);
}

ProberProcess::~ProberProcess()
{
    process_.signal(SIGKILL);
}

void ProberProcess::expect_reply(Duration timeout)
{
    if (!is_killed_) {
        start_deadline(timeout + extra_timeout(), timeout + extra_timeout());
    }
}

Duration ProberProcess::run_queue_time() const
{
    std::int64_t running = 0;
    std::int64_t queueing = 0;
    std::ifstream(fmt::format("/proc/{}/schedstat", pid_)) >> running >> queueing;
    return std::chrono::nanoseconds(queueing);
}

void ProberProcess::start_deadline(Duration delay, Duration timeout)
{
    deadline_ = loop_.after(delay, [this, timeout, before = run_queue_time()] {
        const Duration queued = run_queue_time() - before;
        if (queued > timeout / 10) {
            start_deadline(queued, timeout);
        } else {
            kill_as_hung(fmt::format("no answer in {:.0f} s", seconds(timeout)));
        }
    });
}

void ProberProcess::kill_as_hung(const std::string& detail)
{
    is_killed_ = true;
    exit_watch_ = {};
    exit_watch_ =
        children_.await(pid_, [this, detail](int) { report_death(plan::FailureMode::hung, detail); });
    deadline_ = os::kill_with_deadline(loop_, process_,
                                       [this, detail] { report_death(plan::FailureMode::hung, detail); });
}

void ProberProcess::report_death(plan::FailureMode mode, const std::string& detail)
{
    connection_.reset();
    exit_watch_ = {};
    deadline_ = {};
    const auto died = handlers_.died;
    died(mode, detail);
}

} // namespace moor::agent
