#include "hub/action_executor.hpp"

#include "util/log.hpp"

#include <cstdio>

namespace moor::hub {

ActionExecutor::ActionExecutor(os::EventLoop& loop, AgentTable& agents, Handlers handlers)
    : loop_(loop), agents_(agents), handlers_(std::move(handlers))
{
}

void ActionExecutor::handle(const std::function<void()>& event)
{
    try {
        event();
    } catch (...) {
        perform_all();
        throw;
    }
    perform_all();
}

void ActionExecutor::perform_all()
{
    for (Action& next : actions_.take()) {
        std::visit([this](auto& action) { this->perform(action); }, next);
        if (std::holds_alternative<action::EndJob>(next)) {
            return;
        }
    }
}

void ActionExecutor::perform(const action::Send& send)
{
    agents_.send(send.node, send.packet);
}

void ActionExecutor::perform(const action::Broadcast& broadcast)
{
    agents_.broadcast(broadcast.packet);
}

void ActionExecutor::perform(const action::SetAckTimeout& setting)
{
    agents_.set_ack_timeout(setting.node, setting.timeout);
}

void ActionExecutor::perform(const action::Disconnect& disconnect)
{
    agents_.disconnect(disconnect.node);
}

void ActionExecutor::perform(const action::StartTimer& start)
{
    timers_[start.timer] =
        loop_.after(start.delay, [this, timer = start.timer] { handle([&] { handlers_.on_timer(timer); }); });
}

void ActionExecutor::perform(const action::CancelTimer& cancel)
{
    timers_.erase(cancel.timer);
}

void ActionExecutor::perform(const action::Report& message)
{
    report(message.text);
}

void ActionExecutor::perform(const action::PrintJson& json)
{
    std::fputs((json.text + "\n").c_str(), stderr);
}

void ActionExecutor::perform(const action::Log& entry)
{
    handlers_.log(entry.event);
}

void ActionExecutor::perform(const action::EndJob& end)
{
    handlers_.end_job(end);
}

void ActionExecutor::perform(const action::ReportHang& message)
{
    handlers_.report_hang(message.hang);
}

void ActionExecutor::perform(action::ReplyWithStatus& reply)
{
    handlers_.reply_with_status(std::move(reply));
}

} // namespace moor::hub
