#include "rpc/status_server.hpp"

#include "os/socket.hpp"
#include "rpc/messages.hpp"
#include "util/error.hpp"

#include <fstream>
#include <set>

namespace moor::rpc {
namespace {

std::string desk_prefix()
{
    return fmt::format("moor/status/{}/", geteuid());
}

} // namespace

StatusServer::StatusServer(os::EventLoop& loop, const std::string& label, std::function<void()> asked)
    : loop_(loop),
      asked_(std::move(asked)),
      listener_(loop, os::listen_abstract(fmt::format("{}{}/{:x}", desk_prefix(), label, random_number())),
                [this](os::Descriptor socket) { receive(std::move(socket)); })
{
}

void StatusServer::receive(os::Descriptor socket)
{
    const auto visitor = visitors_.emplace(visitors_.end());
    const auto hear = [this, visitor](const Frame& frame) {
        if (frame.kind == Kind::job_status && !std::exchange(visitor->is_waiting, true)) {
            asked_();
        }
    };
    visitor->line = std::make_unique<AsyncConnection>(
        loop_, Connection(std::move(socket), Connection::untrusted_limit),
        AsyncConnection::Handlers{hear, [this, visitor](const std::string&) { visitors_.erase(visitor); }});
}

void StatusServer::reply(const Packet& status)
{
    for (Visitor& visitor : visitors_) {
        if (std::exchange(visitor.is_waiting, false)) {
            visitor.line->send(status);
        }
    }
}

std::string StatusServer::step_label(const std::string& job, const std::string& step)
{
    return fmt::format("job {:.16}{}{:.16}", job, step.empty() ? "" : ".", step);
}

std::string StatusServer::hub_label(pid_t process)
{
    return fmt::format("process {}", process);
}

std::vector<StatusServer::Address> StatusServer::list()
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

} // namespace moor::rpc
