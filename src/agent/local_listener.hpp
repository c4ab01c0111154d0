// The agent's Unix socket. It holds each new connection until the first message, which shows whether the
// client is a task before exec, a rank in MPI_Init, or a spawn client.
#pragma once

#include "rpc/async_connection.hpp"

#include <sys/types.h>

#include <functional>
#include <list>
#include <memory>

namespace moor::agent {

class LocalListener {
public:
    struct Client {
        std::unique_ptr<rpc::AsyncConnection> connection;
        pid_t pid = 0;
    };

    // A handler that keeps the connection must give it new handlers.
    using Handler = std::function<void(Client, const rpc::Frame& first)>;

    LocalListener(os::EventLoop& loop, os::Descriptor listening, Handler on_first_message);
    LocalListener(const LocalListener&) = delete;

    bool has_accepted_any() const { return has_accepted_any_; }
    bool has_pending() const { return !pending_.empty(); }

private:
    void accept(os::Descriptor socket);

    os::EventLoop& loop_;
    Handler on_first_message_;
    std::list<Client> pending_;
    bool has_accepted_any_ = false;
    rpc::Acceptor acceptor_;
};

} // namespace moor::agent
