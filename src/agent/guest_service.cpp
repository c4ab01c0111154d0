#include "agent/guest_service.hpp"

#include "os/unix_socket.hpp"
#include "rpc/guest_protocol.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::agent {

GuestService::GuestService(os::EventLoop& loop, const rpc::AgentConfig& config, rpc::HubConnection& hub,
                           std::function<LocalRank&(Rank)> on_join)
    : loop_(loop), hub_(hub), on_join_(std::move(on_join))
{
    if (config.task_parent == rpc::TaskParent::other_launcher) {
        return; // a rank has started this agent
    }
    // Another user could take the name first. Only guests would notice, and they say so.
    if (os::Descriptor socket = os::try_lock_name(rpc::guest::socket_beside(config.socket))) {
        os::start_listening(socket);
        acceptor_.emplace(loop, std::move(socket), [this](os::Descriptor accepted) {
            const auto guest =
                guests_.insert(guests_.end(), {{std::move(accepted), rpc::guest::max_line_size}});
            guest->watch = loop_.watch(guest->lines.socket().get(), [this, guest] { read(guest); });
        });
    }
}

void GuestService::on_value(rpc::GuestValue value)
{
    values_[value.run] = std::move(value.text);
    answer_waiting();
}

void GuestService::end_job(const rpc::EndJob& end)
{
    answer_all(fmt::format("end {} {}", end.status, join(split(end.text, "\n"), "\t")));
}

void GuestService::read(Guests::iterator guest)
{
    while (const auto line = guest->lines.receive()) {
        on_line(*guest, *line);
    }
    if (guest->lines.is_closed()) {
        if (guest->is_watched) {
            hub_.send(rpc::RankDied{guest->local->rank});
        }
        guests_.erase(guest);
    }
}

void GuestService::on_line(Guest& guest, std::string_view line)
{
    const std::vector<std::string> words = split(line, " ");
    const std::string command = words.empty() ? "" : words[0];
    const int number = words.size() > 1 ? static_cast<int>(parse_integer(words[1]).value_or(-1)) : -1;
    if (command == "join" && guest.local == nullptr) {
        guest.local = &on_join_(number);
        guest.is_waiting = guest.is_watched = true;
        if (words.size() > 2) {
            hub_.send(rpc::GuestValue{guest.local->run, words[2]});
        }
        answer_waiting();
    } else if (command == "started") {
        guest.is_watched = false;
    } else if (command == "abort") {
        hub_.send(rpc::Abort{number, ""});
    } else if (command == "log") {
        hub_.send(rpc::LogRecord{std::string(trim(trim(line).substr(command.size())))});
    }
}

void GuestService::answer_all(std::string line)
{
    common_answer_ = std::move(line);
    answer_waiting();
}

void GuestService::answer_waiting()
{
    for (Guest& guest : guests_) {
        if (!guest.is_waiting) {
            continue;
        }
        if (!common_answer_.empty()) {
            guest.lines.send(common_answer_);
            guest.is_waiting = false;
            guest.is_watched = false;
        } else if (const auto value = values_.find(guest.local->run); value != values_.end()) {
            guest.lines.send("value " + value->second);
            guest.is_waiting = false;
        }
    }
}

} // namespace moor::agent
