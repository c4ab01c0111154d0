#include "rpc/blocking_connection.hpp"

#include <poll.h>

namespace moor::rpc {

void BlockingConnection::send(const Packet& packet, const os::Descriptor& file)
{
    connection_.send(packet, file);
    while (connection_.has_backlog()) {
        pollfd writable = {connection_.descriptor(), POLLOUT, 0};
        poll(&writable, 1, -1);
        connection_.flush();
    }
}

std::optional<Frame> BlockingConnection::receive(Duration patience)
{
    std::optional<Frame> frame = connection_.receive();
    if (frame || is_closed() || patience <= Duration::zero()) {
        return frame;
    }
    const auto whole = std::chrono::floor<std::chrono::seconds>(patience);
    const timespec timeout = {whole.count(), std::chrono::nanoseconds(patience - whole).count()};
    pollfd readable = {connection_.descriptor(), POLLIN, 0};
    return ppoll(&readable, 1, &timeout, nullptr) > 0 ? connection_.receive() : std::nullopt;
}

std::optional<Frame> BlockingConnection::receive()
{
    std::optional<Frame> frame;
    while (!frame && !is_closed()) {
        frame = receive(std::chrono::hours(1));
    }
    return frame;
}

} // namespace moor::rpc
