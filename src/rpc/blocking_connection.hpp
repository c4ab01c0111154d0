// A connection whose calls block, for a process that has no event loop: a task, a rank or a prober.
#pragma once

#include "rpc/connection.hpp"
#include "util/clock.hpp"

namespace moor::rpc {

class BlockingConnection {
public:
    explicit BlockingConnection(os::Descriptor socket) : connection_(std::move(socket)) {}

    // Returns when the socket has accepted the whole message, or the peer has closed.
    void send(const Packet& packet, const os::Descriptor& file = {});

    // Returns nothing if the timeout expires, a signal arrives, or the peer has closed.
    std::optional<Frame> receive(Duration timeout);

    // Returns nothing only if the peer has closed.
    std::optional<Frame> receive();

    bool can_send_now() const;

    os::Descriptor take_file() { return connection_.take_file(); }
    bool is_closed() const { return connection_.is_closed(); }

private:
    Connection connection_;
};

} // namespace moor::rpc
