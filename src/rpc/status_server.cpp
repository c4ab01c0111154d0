#include "rpc/status_server.hpp"

#include "os/random.hpp"
#include "os/unix_socket.hpp"
#include "rpc/messages.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fstream>
#include <set>

namespace moor::rpc {
namespace {

// "USER/LABEL/RANDOM" follows it.
constexpr std::string_view status_socket_prefix = "moor/status/";

} // namespace

StatusServer::StatusServer(os::EventLoop& loop, const std::string& label, std::function<void()> on_query)
    : loop_(loop),
      on_query_(std::move(on_query)),
      acceptor_(loop,
                os::listen_abstract(
                    fmt::format("{}{}/{}/{:x}", status_socket_prefix, geteuid(), label, os::random_number())),
                [this](os::Descriptor socket) { on_accept(std::move(socket)); })
{
}

void StatusServer::on_accept(os::Descriptor socket)
{
    const auto client = clients_.emplace(clients_.end());
    const auto on_frame = [this, client](const Frame& frame) {
        if (frame.kind == Kind::job_status && !std::exchange(client->is_waiting, true)) {
            on_query_();
        }
    };
    client->connection = std::make_unique<AsyncConnection>(
        loop_, Connection(std::move(socket), Connection::untrusted_limit),
        AsyncConnection::Handlers{on_frame, [this, client](const std::string&) { clients_.erase(client); }});
}

void StatusServer::reply(const Packet& status)
{
    for (Client& client : clients_) {
        if (std::exchange(client.is_waiting, false)) {
            client.connection->send(status);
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
    std::set<std::string> sockets; // a client's connection is listed under the same name
    for (std::string row; std::getline(table, row);) {
        if (const std::size_t start = row.find(" @" + std::string(status_socket_prefix));
            start != std::string::npos) {
            sockets.insert(row.substr(start + 2));
        }
    }
    std::vector<Address> addresses;
    for (const std::string& socket : sockets) {
        const std::vector<std::string> parts = split(socket.substr(status_socket_prefix.size()), "/");
        const std::int64_t user = parts.size() == 3 ? parse_integer(parts[0]).value_or(-1) : -1;
        if (user >= 0 && user < UINT32_MAX) {
            addresses.push_back({parts[1], socket, static_cast<uid_t>(user)});
        }
    }
    return addresses;
}

} // namespace moor::rpc
