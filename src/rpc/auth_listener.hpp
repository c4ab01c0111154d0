// Accepts connections and authenticates them. The hub uses it for agents, and mpiexec for proxies.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::rpc {

// A peer must complete the handshake and then send a Hello. One that fails learns nothing and changes
// nothing.
class AuthListener {
public:
    // The handler must call `set_handlers` on the connection, or drop it. It may close the listener.
    using Handler = std::function<void(Hello, std::unique_ptr<AsyncConnection>)>;

    AuthListener(os::EventLoop& loop, const Secret& secret, Handler admitted);
    AuthListener(const AuthListener&) = delete;

    void listen(os::Descriptor socket);

    // Stops listening, and closes the connections that have not sent a Hello yet.
    void close();

private:
    struct PendingConnection {
        std::unique_ptr<AsyncConnection> connection;
        os::EventLoop::Registration deadline;
    };
    using PendingConnections = std::list<PendingConnection>;

    void on_accept(os::Descriptor socket);
    Duration hello_timeout() const;
    void on_first_frame(PendingConnections::iterator pending, const Frame& frame);

    os::EventLoop& loop_;
    Secret secret_;
    Handler admitted_;
    std::list<Acceptor> acceptors_;
    PendingConnections pending_;
};

// For a server with no event loop. Accepts one connection, if one is waiting. The caller drives the handshake
// with `receive_or_close`, whose first message comes from an authenticated peer, and sets its own timeout.
std::optional<Connection> accept_with_handshake(const os::Descriptor& listener, const Secret& secret);

} // namespace moor::rpc
