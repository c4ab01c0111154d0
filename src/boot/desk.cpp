#include "boot/desk.hpp"

#include "base/error.hpp"
#include "boot/messages.hpp"
#include "boot/socket.hpp"

#include <fstream>
#include <set>

namespace moor::boot {
namespace {

std::string desk_prefix()
{
    return fmt::format("moor/status/{}/", geteuid());
}

} // namespace

Desk::Desk(Loop& loop, const std::string& label, std::function<void()> asked)
    : loop_(loop),
      asked_(std::move(asked)),
      listener_(loop, listen_at_name(fmt::format("{}{}/{:x}", desk_prefix(), label, random_number())),
                [this](Descriptor socket) { receive(std::move(socket)); })
{
}

void Desk::receive(Descriptor socket)
{
    const auto visitor = visitors_.emplace(visitors_.end());
    const auto hear = [this, visitor](const Frame& frame) {
        if (frame.kind == Kind::status && !std::exchange(visitor->is_waiting, true)) {
            asked_();
        }
    };
    visitor->line = std::make_unique<Line>(
        loop_, Connection(std::move(socket), Connection::stranger_limit),
        Line::Handlers{hear, [this, visitor](const std::string&) { visitors_.erase(visitor); }});
}

void Desk::answer(const Packet& status)
{
    for (Visitor& visitor : visitors_) {
        if (std::exchange(visitor.is_waiting, false)) {
            visitor.line->send(status);
        }
    }
}

std::string Desk::of_step(const std::string& job, const std::string& step)
{
    return fmt::format("job {:.16}{}{:.16}", job, step.empty() ? "" : ".", step);
}

std::string Desk::of_hub(pid_t process)
{
    return fmt::format("process {}", process);
}

std::vector<Desk::Address> Desk::list()
{
    std::ifstream table("/proc/net/unix");
    if (!table) {
        fail_system("cannot read /proc/net/unix");
    }
    std::set<std::string> sockets; // a visitor's connection is listed under the same name
    for (std::string row; std::getline(table, row);) {
        if (const std::size_t start = row.find(" @" + desk_prefix()); start != std::string::npos) {
            sockets.insert(row.substr(start + 2));
        }
    }
    std::vector<Address> addresses;
    for (const std::string& socket : sockets) {
        const std::string rest = socket.substr(desk_prefix().size());
        addresses.push_back({rest.substr(0, rest.rfind('/')), socket});
    }
    return addresses;
}

} // namespace moor::boot
