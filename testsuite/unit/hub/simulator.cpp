#include "testsuite/unit/hub/simulator.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace moor::hub::test {

JobLayout layout_of(int nodes, int ranks_per_node)
{
    JobLayout layout = {{}, plan::Placement::blocks(std::vector<int>(nodes, ranks_per_node))};
    for (int number = 1; number <= nodes; number++) {
        layout.node_names.push_back("n" + std::to_string(number));
    }
    return layout;
}

// A packet's header begins with the protocol version and the kind.
rpc::Frame frame_of(const rpc::Packet& packet)
{
    const auto& bytes = packet.bytes();
    const std::size_t header_size = rpc::Packet(rpc::Kind::keepalive).bytes().size();
    rpc::Frame frame = {{}, {bytes.begin() + header_size, bytes.end()}};
    std::memcpy(&frame.kind, bytes.data() + sizeof rpc::protocol_version, sizeof frame.kind);
    return frame;
}

std::string faults_of(const history::Event& event)
{
    std::string text;
    for (const history::Fault& fault : event.faults) {
        text += (text.empty() ? "" : ", ") + (name_of(fault.part) + (" " + fault.node));
        text += (fault.port.empty() ? "" : " " + fault.port) + (fault.is_certain ? "" : "?");
    }
    return text;
}

void Simulator::after(Duration delay, std::function<void()> event)
{
    events_[{elapsed + delay, next_event_++}] = std::move(event);
}

void Simulator::run_for(Duration time)
{
    const Duration until = elapsed + time;
    while (true) {
        for (const Action& next : actions.take()) {
            if (!end) {
                perform(next);
            }
        }
        if (end) {
            return;
        }
        if (events_.empty() || events_.begin()->first.first > until) {
            elapsed = until;
            return;
        }
        const auto event = events_.extract(events_.begin());
        elapsed = event.key().first;
        event.mapped()();
    }
}

void Simulator::perform(const Action& next)
{
    if (const auto* send = std::get_if<action::Send>(&next)) {
        on_message(messages.emplace_back(Message{elapsed, send->node, frame_of(send->packet)}));
    } else if (const auto* broadcast = std::get_if<action::Broadcast>(&next)) {
        on_message(messages.emplace_back(Message{elapsed, std::nullopt, frame_of(broadcast->packet)}));
    } else if (const auto* setting = std::get_if<action::SetAckTimeout>(&next)) {
        ack_timeouts[setting->node] = setting->timeout;
    } else if (const auto* disconnect = std::get_if<action::Disconnect>(&next)) {
        disconnected.push_back(disconnect->node);
    } else if (const auto* start = std::get_if<action::StartTimer>(&next)) {
        cancel(start->timer);
        timers_[start->timer] = {elapsed + start->delay, next_event_};
        after(start->delay, [this, timer = start->timer] { on_timer(timer); });
    } else if (const auto* stop = std::get_if<action::CancelTimer>(&next)) {
        cancel(stop->timer);
    } else if (const auto* report = std::get_if<action::Report>(&next)) {
        reports.push_back({elapsed, report->text});
    } else if (const auto* json = std::get_if<action::PrintJson>(&next)) {
        reports.push_back({elapsed, json->text});
    } else if (const auto* entry = std::get_if<action::Log>(&next)) {
        logged.push_back(entry->event);
    } else if (const auto* end_job = std::get_if<action::EndJob>(&next)) {
        end = {elapsed, end_job->text};
    } else if (const auto* hang = std::get_if<action::ReportHang>(&next)) {
        hangs.push_back(hang->hang);
    } else {
        statuses.push_back(std::get<action::ReplyWithStatus>(next));
    }
}

void Simulator::cancel(const Timer& timer)
{
    if (const auto running = timers_.extract(timer)) {
        events_.erase(running.mapped());
    }
}

std::vector<Simulator::Message> Simulator::sent(rpc::Kind kind) const
{
    std::vector<Message> found;
    std::ranges::copy_if(messages, std::back_inserter(found),
                         [kind](const Message& message) { return message.frame.kind == kind; });
    return found;
}

} // namespace moor::hub::test
