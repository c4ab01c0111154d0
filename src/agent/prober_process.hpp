// One prober child process, with its connection and its deadline. A prober is expendable, and runs libfabric
// as a rank would.
#pragma once

#include "agent/fork_server.hpp"
#include "prober/messages.hpp"
#include "rpc/async_connection.hpp"

namespace moor::agent {

class ProberProcess {
public:
    // Either handler may destroy this object. No handler is called after `died`. By then the process has
    // exited and freed what it held of the NIC, unless it is stuck in the kernel.
    struct Handlers {
        std::function<void(const rpc::Frame&)> received;
        std::function<void(plan::FailureMode, const std::string& detail)> died;
    };

    ProberProcess(os::EventLoop& loop, ForkServer& server, const os::Environment& environment,
                  const prober::Load& load, Handlers handlers);
    ProberProcess(const ProberProcess&) = delete;
    ~ProberProcess();

    void send(const rpc::Packet& packet) { connection_->send(packet); }

    // The prober counts as hung unless its next message arrives in time. Time that it spends in the run queue
    // does not count, so that an oversubscribed node is not mistaken for a broken provider.
    void expect_reply(Duration timeout);

    // How much to add to timeouts on this node, judging by how long libfabric took to load.
    Duration extra_timeout() const { return extra_timeout_.value_or(Duration::zero()); }

    // How long the prober waited for a CPU while it loaded libfabric.
    Duration cpu_wait() const { return cpu_wait_; }

private:
    void on_exit(const rpc::DaemonEnded& end);
    Duration run_queue_time() const;
    void start_deadline(Duration delay, Duration timeout);
    void kill_as_hung(const std::string& detail);
    void report_death(plan::FailureMode mode, const std::string& detail);

    os::EventLoop& loop_;
    Handlers handlers_;
    Instant started_ = Clock::now();
    std::optional<Duration> extra_timeout_;
    Duration cpu_wait_ = {};
    std::string hang_; // set once it has been killed as hung
    std::unique_ptr<ForkServer::Child> process_;
    std::optional<rpc::AsyncConnection> connection_;
    os::EventLoop::Registration exit_timer_;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::agent
