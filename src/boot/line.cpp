#include "boot/line.hpp"

#include "base/error.hpp"
#include "boot/socket.hpp"

#include <sys/socket.h>

namespace moor::boot {

Line::Line(Loop& loop, Connection connection, Handlers handlers)
    : loop_(loop),
      connection_(std::move(connection)),
      handlers_(std::make_shared<Handlers>(std::move(handlers))),
      watch_(loop.watch(connection_.descriptor(), [this] { serve(); }))
{
}

void Line::hand_over(Handlers handlers)
{
    *handlers_ = std::move(handlers);
    connection_.trust();
}

void Line::send(const Packet& packet, const Descriptor& file)
{
    if (handlers_->received) {
        connection_.send(packet, file);
        update_watch();
    }
}

void Line::serve()
{
    connection_.flush();

    const std::shared_ptr<Handlers> handlers = handlers_; // a handler may destroy this line
    while (handlers->received) {
        std::optional<Frame> frame;
        std::string fault;
        try {
            frame = connection_.receive();
        } catch (const Error& error) {
            fault = error.what();
        }
        if (frame) {
            const auto received = handlers->received;
            received(*frame);
        } else if (connection_.is_closed() || !fault.empty()) {
            watch_ = {};
            std::exchange(*handlers, {}).closed(fault);
        } else {
            update_watch(); // after the reading, since the end of a handshake lets go of what has waited
            return;
        }
    }
}

void Line::update_watch()
{
    const auto wanted = connection_.has_backlog() ? Loop::Ready::to_read_or_write : Loop::Ready::to_read;
    if (std::exchange(ready_, wanted) != wanted) {
        watch_ = {};
        watch_ = loop_.watch(
            connection_.descriptor(), [this] { serve(); }, wanted);
    }
}

Listener::Listener(Loop& loop, Descriptor socket, std::function<void(Descriptor)> accepted)
    : loop_(loop), socket_(std::move(socket)), accepted_(std::move(accepted))
{
    listen();
}

void Listener::listen()
{
    watch_ = loop_.watch(socket_.get(), [this] { accept_all(); });
}

void Listener::accept_all()
{
    while (Descriptor peer{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
        if (!is_local(peer)) {
            tune_for_control(peer);
            accepted_(std::move(peer));
        } else if (is_own_user(peer)) {
            accepted_(std::move(peer));
        }
    }
    if (errno == EMFILE || errno == ENFILE) { // the listener stays ready, and would keep the loop spinning
        watch_ = {};
        pause_ = loop_.after(std::chrono::milliseconds(100), [this] { listen(); });
    }
}

} // namespace moor::boot
