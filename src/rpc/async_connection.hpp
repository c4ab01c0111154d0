// Connections and listeners that an event loop serves.
#pragma once

#include "os/event_loop.hpp"
#include "rpc/connection.hpp"

namespace moor::rpc {

class AsyncConnection {
public:
    // Either may destroy the line. Nothing follows `closed`, whose reason is empty for a plain end of stream.
    struct Handlers {
        std::function<void(const Frame&)> received;
        std::function<void(const std::string& reason)> closed;
    };

    AsyncConnection(os::EventLoop& loop, Connection connection, Handlers handlers);
    AsyncConnection(const AsyncConnection&) = delete;
    ~AsyncConnection() { handlers_->received = {}; }

    // From now on the peer is known, and its messages go to these.
    void set_handlers(Handlers handlers);

    void send(const Packet& packet, const os::Descriptor& file = {});
    os::Descriptor take_file() { return connection_.take_file(); }
    int descriptor() const { return connection_.descriptor(); }
    bool has_backlog() const { return connection_.has_backlog(); }

private:
    void serve();
    void update_watch();

    os::EventLoop& loop_;
    Connection connection_;
    std::shared_ptr<Handlers> handlers_; // emptied once the line is closed or destroyed
    os::EventLoop::Ready ready_ = os::EventLoop::Ready::to_read;
    os::EventLoop::Registration watch_;
};

// Accepts connections. On a Unix socket it turns away every other user.
class Acceptor {
public:
    Acceptor(os::EventLoop& loop, os::Descriptor socket, std::function<void(os::Descriptor)> accepted);
    Acceptor(const Acceptor&) = delete;

private:
    void listen();
    void accept_all();

    os::EventLoop& loop_;
    os::Descriptor socket_;
    std::function<void(os::Descriptor)> accepted_;
    os::EventLoop::Registration watch_;
    os::EventLoop::Registration pause_;
};

} // namespace moor::rpc
