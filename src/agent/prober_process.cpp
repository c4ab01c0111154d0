#include "agent/prober_process.hpp"

#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>

namespace moor::agent {
namespace {

// The library and its providers may come from a file server that a whole cluster is asking at once.
constexpr auto time_to_load = std::chrono::seconds(100);

// Loading takes under half a second. A node that needs much longer is as slow to lock a provider's pools.
constexpr Duration slow_load = std::chrono::seconds(1);
constexpr Duration most_allowance = std::chrono::seconds(30);

} // namespace

ProberProcess::ProberProcess(os::EventLoop& loop, Children& children, const os::Environment& environment,
                             const prober::Load& load, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers))
{
    auto [ours, theirs] = os::socket_pair();
    id_ = os::start_child({{rpc::agent_program(rpc::CallerLocation::agent), "prober"},
                           environment,
                           {-1, -1, -1, theirs.get()}});
    process_ = os::Process(id_);
    exit_watch_ = children.await(id_, [this](int status) {
        const std::string detail = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                       : "the process " + os::describe_wait_status(status);
        // The loop first reads what it said last, which tells where it was.
        exit_watch_ = loop_.after(std::chrono::milliseconds(1),
                                  [this, detail] { die(plan::FailureMode::crashed, detail); });
    });
    const auto received = [this](const rpc::Frame& frame) {
        deadline_ = {};
        if (!allowance_) {
            crowding_ = time_queued();
            const Duration loading = Clock::now() - started_ - crowding_;
            allowance_ = std::clamp(4 * (loading - slow_load), Duration::zero(), most_allowance);
        }
        const auto handler = handlers_.received;
        handler(frame);
    };
    line_.emplace(loop, rpc::Connection(std::move(ours)),
                  rpc::AsyncConnection::Handlers{received, [](const std::string&) {}});
    send(load);
    expect_answer(time_to_load);
}

ProberProcess::~ProberProcess()
{
    process_.signal(SIGKILL);
}

void ProberProcess::expect_answer(Duration patience)
{
    wait_out(patience + allowance(), patience + allowance());
}

Duration ProberProcess::time_queued() const
{
    std::int64_t running = 0;
    std::int64_t queueing = 0;
    std::ifstream(fmt::format("/proc/{}/schedstat", id_)) >> running >> queueing;
    return std::chrono::nanoseconds(queueing);
}

void ProberProcess::wait_out(Duration left, Duration patience)
{
    deadline_ = loop_.after(left, [this, patience, before = time_queued()] {
        const Duration owed = time_queued() - before;
        if (owed > patience / 10) {
            wait_out(owed, patience);
        } else {
            die(plan::FailureMode::hung, fmt::format("no answer in {:.0f} s", seconds(patience)));
        }
    });
}

void ProberProcess::die(plan::FailureMode ending, const std::string& detail)
{
    line_.reset();
    exit_watch_ = {};
    deadline_ = {};
    const auto died = handlers_.died;
    died(ending, detail);
}

} // namespace moor::agent
