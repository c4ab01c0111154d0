#include "rpc/async_connection.hpp"

#include "os/socket.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"

#include <cerrno>

namespace moor::rpc {

AsyncConnection::AsyncConnection(os::EventLoop& loop, Connection connection, Handlers handlers)
    : loop_(loop),
      connection_(std::move(connection)),
      handlers_(std::make_shared<Handlers>(std::move(handlers))),
      watch_(loop.watch(connection_.descriptor(), [this] { serve(); }))
{
}

void AsyncConnection::set_handlers(Handlers handlers)
{
    *handlers_ = std::move(handlers);
}

void AsyncConnection::send(const Packet& packet, const os::Descriptor& file)
{
    if (handlers_->received) {
        connection_.send(packet, file);
        update_watch();
    }
}

void AsyncConnection::serve()
{
    connection_.flush();

    const std::shared_ptr<Handlers> handlers = handlers_; // a handler may destroy this object
    while (handlers->received) {
        if (const std::optional<Frame> frame = connection_.receive_or_close()) {
            const auto received = handlers->received;
            received(*frame);
        } else if (connection_.is_closed()) {
            const std::string reason = connection_.error();
            watch_ = {};
            std::exchange(*handlers, {}).closed(reason);
        } else {
            update_watch(); // after reading, since the end of the handshake releases queued messages
            return;
        }
    }
}

void AsyncConnection::update_watch()
{
    const auto wanted =
        connection_.has_backlog() ? os::EventLoop::Ready::to_read_or_write : os::EventLoop::Ready::to_read;
    if (std::exchange(ready_, wanted) != wanted) {
        watch_ = {};
        watch_ = loop_.watch(
            connection_.descriptor(), [this] { serve(); }, wanted);
    }
}

Acceptor::Acceptor(os::EventLoop& loop, os::Descriptor socket, std::function<void(os::Descriptor)> accepted)
    : loop_(loop), socket_(std::move(socket)), accepted_(std::move(accepted))
{
    listen();
}

void Acceptor::listen()
{
    watch_ = loop_.watch(socket_.get(), [this] { accept_all(); });
}

void Acceptor::accept_all()
{
    while (os::Descriptor peer = os::accept_connection(socket_)) {
        if (!os::is_unix_socket(peer)) {
            os::set_control_options(peer);
            accepted_(std::move(peer));
        } else if (os::peer_is_own_user(peer)) {
            accepted_(std::move(peer));
        }
    }
    if (errno == EMFILE || errno == ENFILE) { // the socket stays readable, so the loop would spin
        watch_ = {};
        pause_ = loop_.after(std::chrono::milliseconds(100), [this] { listen(); });
    }
}

} // namespace moor::rpc
