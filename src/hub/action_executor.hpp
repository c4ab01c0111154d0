// Carries out the actions of the hub's state machines: it sends to agents, runs timers and prints.
#pragma once

#include "hub/actions.hpp"
#include "hub/agent_table.hpp"
#include "os/event_loop.hpp"

#include <functional>
#include <map>

namespace moor::hub {

class ActionExecutor {
public:
    // `on_timer` gives an expired timer to its machine. The others get the actions that need the owner's
    // state. A handler may throw, but must not destroy the executor.
    struct Handlers {
        std::function<void(const Timer&)> on_timer;
        std::function<void(const action::EndJob&)> end_job;
        std::function<void(const rpc::Hang&)> report_hang = {};
        std::function<void(action::ReplyWithStatus)> reply_with_status = {};
        std::function<void(const history::Event&)> log = {};
    };

    ActionExecutor(os::EventLoop& loop, AgentTable& agents, Handlers handlers);
    ActionExecutor(const ActionExecutor&) = delete;

    // The list to give to the machines.
    Actions& actions() { return actions_; }

    // Calls `event`, which feeds the machines, and then carries out their actions. If the event throws, the
    // actions up to that point are still carried out, so that no warning is lost.
    void handle(const std::function<void()>& event);

private:
    void perform_all();
    void perform(const action::Send& send);
    void perform(const action::Broadcast& broadcast);
    void perform(const action::SetAckTimeout& setting);
    void perform(const action::Disconnect& disconnect);
    void perform(const action::StartTimer& start);
    void perform(const action::CancelTimer& cancel);
    void perform(const action::Report& message);
    void perform(const action::PrintJson& json);
    void perform(const action::Log& entry);
    void perform(const action::EndJob& end);
    void perform(const action::ReportHang& message);
    void perform(action::ReplyWithStatus& reply);

    os::EventLoop& loop_;
    AgentTable& agents_;
    Handlers handlers_;
    Actions actions_;
    std::map<Timer, os::EventLoop::Registration> timers_;
};

} // namespace moor::hub
