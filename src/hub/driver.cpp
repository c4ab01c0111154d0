#include "hub/driver.hpp"

#include "os/system_log.hpp"
#include "util/log.hpp"

#include <cstdio>

namespace moor::hub {

Driver::Driver(os::EventLoop& loop, AgentTable& agents, Handlers handlers)
    : loop_(loop), agents_(agents), handlers_(std::move(handlers))
{
}

void Driver::handle(const std::function<void()>& event)
{
    try {
        event();
    } catch (...) {
        perform_all();
        throw;
    }
    perform_all();
}

void Driver::perform_all()
{
    for (Action& next : actions_.take()) {
        std::visit([this](auto& action) { this->perform(action); }, next);
        if (std::holds_alternative<action::EndJob>(next)) {
            return;
        }
    }
}

void Driver::perform(const action::Send& send)
{
    agents_.send(send.node, send.packet);
}

void Driver::perform(const action::Broadcast& broadcast)
{
    agents_.broadcast(broadcast.packet);
}

void Driver::perform(const action::SetAckTimeout& setting)
{
    agents_.set_ack_timeout(setting.node, setting.timeout);
}

void Driver::perform(const action::Disconnect& disconnect)
{
    agents_.disconnect(disconnect.node);
}

void Driver::perform(const action::StartTimer& start)
{
    timers_[start.timer] =
        loop_.after(start.delay, [this, timer = start.timer] { handle([&] { handlers_.on_timer(timer); }); });
}

void Driver::perform(const action::CancelTimer& cancel)
{
    timers_.erase(cancel.timer);
}

void Driver::perform(const action::Report& message)
{
    report(message.text);
}

void Driver::perform(const action::PrintJson& json)
{
    std::fputs((json.text + "\n").c_str(), stderr);
}

void Driver::perform(const action::Syslog& message)
{
    os::log_to_syslog(message.text);
}

void Driver::perform(const action::EndJob& end)
{
    handlers_.end_job(end);
}

void Driver::perform(const action::ReportHang& message)
{
    handlers_.report_hang(message.hang);
}

void Driver::perform(action::ReplyWithStatus& reply)
{
    handlers_.reply_with_status(std::move(reply));
}

} // namespace moor::hub
