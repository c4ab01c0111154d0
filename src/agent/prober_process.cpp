#include "agent/prober_process.hpp"

#include "os/kill_deadline.hpp"
#include "os/unix_socket.hpp"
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

ProberProcess::ProberProcess(os::EventLoop& loop, ForkServer& server, const os::Environment& environment,
                             const prober::Load& load, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers))
{
    auto [ours, theirs] = os::socket_pair();
    process_ = server.start({"prober", environment, {-1, -1, -1, theirs.get()}},
                            std::bind_front(&ProberProcess::on_exit, this));
    const auto received = [this](const rpc::Frame& frame) {
        if (!hang_.empty()) {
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
    process_->kill();
}

void ProberProcess::on_exit(const rpc::DaemonEnded& end)
{
    if (!hang_.empty()) {
        report_death(plan::FailureMode::hung, std::string(hang_));
    } else if (!end.error.empty()) { // as if libfabric could not be loaded
        const auto handler = handlers_.received;
        handler({rpc::Kind::loaded, encode(prober::Loaded{{}, end.error})});
    } else {
        const int status = end.wait_status;
        const std::string detail = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                       : "the process " + os::describe_wait_status(status);
        // Let the event loop read the prober's last messages first. They show which NIC it was opening.
        exit_timer_ = loop_.after(std::chrono::milliseconds(1),
                                  [this, detail] { report_death(plan::FailureMode::crashed, detail); });
    }
}

void ProberProcess::expect_reply(Duration timeout)
{
    if (hang_.empty()) {
        start_deadline(timeout + extra_timeout(), timeout + extra_timeout());
    }
}

Duration ProberProcess::run_queue_time() const
{
    std::int64_t running = 0;
    std::int64_t queueing = 0;
    std::ifstream(fmt::format("/proc/{}/schedstat", process_->pid())) >> running >> queueing;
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
    hang_ = detail;
    process_->kill();
    deadline_ = os::await_killed(loop_, [this, detail] { report_death(plan::FailureMode::hung, detail); });
}

void ProberProcess::report_death(plan::FailureMode mode, const std::string& detail)
{
    connection_.reset();
    exit_timer_ = {};
    deadline_ = {};
    const auto died = handlers_.died;
    died(mode, detail);
}

} // namespace moor::agent
