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

bool BlockingConnection::can_send_now() const
{
    pollfd writable = {connection_.descriptor(), POLLOUT, 0};
    return !is_closed() && poll(&writable, 1, 0) == 1;
}

std::optional<Frame> BlockingConnection::receive(Duration timeout)
{
    std::optional<Frame> frame = connection_.receive();
    if (frame || is_closed() || timeout <= Duration::zero()) {
        return frame;
    }
    const auto whole = std::chrono::floor<std::chrono::seconds>(timeout);
    const timespec limit = {whole.count(), std::chrono::nanoseconds(timeout - whole).count()};
    pollfd readable = {connection_.descriptor(), POLLIN, 0};
    return ppoll(&readable, 1, &limit, nullptr) > 0 ? connection_.receive() : std::nullopt;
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
