// The waiting end of a connection, for a process that has no event loop: a task, a rank or a prober.
#pragma once

#include "rpc/connection.hpp"
#include "util/clock.hpp"

namespace moor::rpc {

class BlockingConnection {
public:
    explicit BlockingConnection(os::Descriptor socket) : connection_(std::move(socket)) {}

    // Returns once the socket has taken it all, or the peer is gone.
    void send(const Packet& packet, const os::Descriptor& file = {});

    // Nothing if the patience runs out, a signal arrives, or the peer is gone.
    std::optional<Frame> receive(Duration patience);

    // Nothing only if the peer is gone.
    std::optional<Frame> receive();

    os::Descriptor take_file() { return connection_.take_file(); }
    bool is_closed() const { return connection_.is_closed(); }

private:
    Connection connection_;
};

} // namespace moor::rpc
