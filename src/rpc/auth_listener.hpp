// Where agents come to their hub, and wardens to mpiexec, prove that they know its secret, and say hello.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::rpc {

// Whoever fails the handshake learns nothing, and changes nothing.
class AuthListener {
public:
    // It hands the line over to its own handlers, or drops it. It may close the gate.
    using Handler = std::function<void(Hello, std::unique_ptr<AsyncConnection>)>;

    AuthListener(os::EventLoop& loop, const Secret& secret, Handler admitted);
    AuthListener(const AuthListener&) = delete;

    void listen(os::Descriptor socket);

    // Stops listening, and hangs up on those who have not said hello yet.
    void close();

private:
    struct Stranger {
        std::unique_ptr<AsyncConnection> line;
        os::EventLoop::Registration deadline;
    };
    using Strangers = std::list<Stranger>;

    void receive_stranger(os::Descriptor socket);
    Duration time_for_next_stranger() const;
    void examine(Strangers::iterator stranger, const Frame& frame);

    os::EventLoop& loop_;
    Secret secret_;
    Handler admitted_;
    std::list<Acceptor> listeners_;
    Strangers strangers_;
};

} // namespace moor::rpc
