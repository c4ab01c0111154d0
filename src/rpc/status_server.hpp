// The socket at which `moorctl status` asks about a job. Only the job's user is let in.
#pragma once

#include "rpc/async_connection.hpp"

#include <list>

namespace moor::rpc {

class StatusServer {
public:
    // The label is a Slurm job and step, or a hub's process; see the two functions below.
    StatusServer(os::EventLoop& loop, const std::string& label, std::function<void()> asked);
    StatusServer(const StatusServer&) = delete;

    // Goes to all who are waiting.
    void reply(const Packet& status);

    static std::string step_label(const std::string& job, const std::string& step);
    static std::string hub_label(pid_t process);

    struct Address {
        std::string label;
        std::string socket;
    };

    // This user's, on this node.
    static std::vector<Address> list();

private:
    struct Visitor {
        std::unique_ptr<AsyncConnection> line;
        bool is_waiting = false;
    };

    void receive(os::Descriptor socket);

    os::EventLoop& loop_;
    std::function<void()> asked_;
    std::list<Visitor> visitors_;
    Acceptor listener_;
};

} // namespace moor::rpc
