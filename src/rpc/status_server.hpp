// The Unix socket on which `moorctl status` queries a job. Only the job's user may connect.
#pragma once

#include "rpc/async_connection.hpp"

#include <list>

namespace moor::rpc {

class StatusServer {
public:
    // `label` comes from `step_label` or `hub_label`. `on_query` must lead to a call of `reply`, now or
    // later.
    StatusServer(os::EventLoop& loop, const std::string& label, std::function<void()> on_query);
    StatusServer(const StatusServer&) = delete;

    // Sends the status to every client that is waiting for it.
    void reply(const Packet& status);

    static std::string step_label(const std::string& job, const std::string& step);
    static std::string hub_label(pid_t process);

    struct Address {
        std::string label;
        std::string socket;
        uid_t user = 0; // as the socket's name claims
    };

    // The status servers of all users on this node.
    static std::vector<Address> list();

private:
    struct Client {
        std::unique_ptr<AsyncConnection> connection;
        bool is_waiting = false;
    };

    void on_accept(os::Descriptor socket);

    os::EventLoop& loop_;
    std::function<void()> on_query_;
    std::list<Client> clients_;
    Acceptor acceptor_;
};

} // namespace moor::rpc
