// The agent's hold on a prober: an expendable process that runs libfabric as a rank would.
#pragma once

#include "agent/children.hpp"
#include "prober/messages.hpp"
#include "rpc/async_connection.hpp"

namespace moor::agent {

class ProberProcess {
public:
    // Either may destroy this object. Nothing follows `died`.
    struct Handlers {
        std::function<void(const rpc::Frame&)> received;
        std::function<void(plan::FailureMode, const std::string& detail)> died;
    };

    ProberProcess(os::EventLoop& loop, Children& children, const os::Environment& environment,
                  const prober::Load& load, Handlers handlers);
    ProberProcess(const ProberProcess&) = delete;
    ~ProberProcess();

    void send(const rpc::Packet& packet) { line_->send(packet); }

    // It counts as hung unless its next message comes in time. Time that it spends queueing for a CPU does
    // not count, so a crowded node is not taken for a broken provider.
    void expect_answer(Duration patience);

    // What a node this slow should add to a deadline, judged by how long the library took to load.
    Duration allowance() const { return allowance_.value_or(Duration::zero()); }

    // How long it queued for a CPU meanwhile.
    Duration crowding() const { return crowding_; }

private:
    Duration time_queued() const;
    void wait_out(Duration left, Duration patience);
    void die(plan::FailureMode ending, const std::string& detail);

    os::EventLoop& loop_;
    Handlers handlers_;
    Instant started_ = Clock::now();
    std::optional<Duration> allowance_;
    Duration crowding_ = {};
    pid_t id_ = 0;
    os::Process process_;
    std::optional<rpc::AsyncConnection> line_;
    os::EventLoop::Registration exit_watch_;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::agent
