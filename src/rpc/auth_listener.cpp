#include "rpc/auth_listener.hpp"

#include "os/rlimits.hpp"
#include "os/tcp_socket.hpp"
#include "util/error.hpp"

#include <sys/resource.h>

namespace moor::rpc {
namespace {

constexpr auto normal_hello_timeout = std::chrono::seconds(30);
constexpr auto short_hello_timeout = std::chrono::seconds(2);

std::optional<Hello> read_hello(const Frame& frame)
{
    try {
        return frame.kind == Kind::hello ? std::optional(frame.as<Hello>()) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace

AuthListener::AuthListener(os::EventLoop& loop, const Secret& secret, Handler admitted)
    : loop_(loop), secret_(secret), admitted_(std::move(admitted))
{
}

void AuthListener::listen(os::Descriptor socket)
{
    acceptors_.emplace_back(loop_, std::move(socket),
                            [this](os::Descriptor peer) { on_accept(std::move(peer)); });
}

void AuthListener::close()
{
    acceptors_.clear();
    pending_.clear();
}

void AuthListener::on_accept(os::Descriptor socket)
{
    const auto pending = pending_.emplace(pending_.end());
    pending->connection = std::make_unique<AsyncConnection>(
        loop_, Connection(std::move(socket), secret_, Role::server),
        AsyncConnection::Handlers{[this, pending](const Frame& frame) { on_first_frame(pending, frame); },
                                  [this, pending](const std::string&) { pending_.erase(pending); }});
    pending->deadline = loop_.after(hello_timeout(), [this, pending] { pending_.erase(pending); });
}

// Once pending connections hold half of the descriptors, new ones get a timeout that is shorter than an
// agent's dialling time. So silent peers cannot lock an agent out.
Duration AuthListener::hello_timeout() const
{
    return pending_.size() > os::own_limit(RLIMIT_NOFILE).soft / 2 ? short_hello_timeout
                                                                   : normal_hello_timeout;
}

void AuthListener::on_first_frame(PendingConnections::iterator pending, const Frame& frame)
{
    std::unique_ptr<AsyncConnection> connection = std::move(pending->connection);
    pending_.erase(pending);
    if (std::optional<Hello> hello = read_hello(frame)) {
        admitted_(std::move(*hello), std::move(connection));
    }
}

std::optional<Connection> accept_with_handshake(const os::Descriptor& listener, const Secret& secret)
{
    os::Descriptor socket = os::accept_connection(listener);
    if (!socket) {
        return std::nullopt;
    }
    os::set_control_options(socket);
    return Connection(std::move(socket), secret, Role::server);
}

} // namespace moor::rpc
