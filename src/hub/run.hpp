// The hub's state for one run, which is one MPI program within a step. It gives the agents' messages and the
// timers to the state machines: Wireup during start-up, NetworkMonitors after it, and HangDetector
// throughout.
#pragma once

#include "hub/action_executor.hpp"
#include "hub/agent_table.hpp"
#include "hub/hang_detector.hpp"
#include "hub/network_monitors.hpp"
#include "hub/step_log.hpp"
#include "hub/wireup.hpp"
#include "rpc/status_server.hpp"

#include <functional>
#include <optional>

namespace moor::hub {

// A failure that ends the job is an Error, thrown out of the event loop.
class Run {
public:
    // `agent_wait` is how long the first rank has waited for all agents to reach the hub.
    Run(os::EventLoop& loop, AgentTable& agents, StepLog& log, Duration agent_wait,
        std::function<void(const rpc::Hang&)> report_hang);
    Run(const Run&) = delete;

    void receive(NodeId node, const rpc::Frame& frame);

    // See NetworkMonitors.
    void pause_monitors();
    void resume_monitors();

private:
    void dispatch(NodeId node, const rpc::Frame& frame);
    void relay(const rpc::RelayedSignal& signal);
    void hand_over_from_wireup();
    void on_timer(const Timer& timer);
    rpc::Hang with_probe_obstacle(rpc::Hang hang) const;
    void reply_with_status(action::ReplyWithStatus reply);

    AgentTable& agents_;
    ActionExecutor executor_;
    Wireup wireup_;
    std::optional<NetworkMonitors> monitors_; // once a network is proved
    HangDetector hang_detector_;
    rpc::StatusServer status_server_;
    std::uint64_t status_serial_;
    bool has_printed_warning_ = false;
};

} // namespace moor::hub
