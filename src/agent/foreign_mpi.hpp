// Detects a task that initializes another MPI library, which would otherwise run as a job of one rank.
//
// Every such library connects to its launcher by PMI or PMIx. The tasks' environment points both protocols at
// this listener, on loopback. Moor's own library never connects to it, so a client that presents a task's id
// must be another MPI library.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::agent {

class ForeignMpiListener {
public:
    // `on_detected` gets the error message with which to end the job.
    ForeignMpiListener(os::EventLoop& loop, const rpc::AgentConfig& config,
                       std::function<void(std::string)> on_detected);
    ForeignMpiListener(const ForeignMpiListener&) = delete;

    // The PMI address for a task's environment. The first call starts listening.
    rpc::PmiAddress address_for(std::size_t local_rank);

private:
    struct Client {
        os::Descriptor socket;
        std::string received = {};
        os::EventLoop::Registration watch = {};
    };

    void accept(os::Descriptor socket);
    void read(std::list<Client>::iterator client);
    std::string error_for(const std::string& received) const;

    os::EventLoop& loop_;
    const rpc::AgentConfig& config_;
    std::function<void(std::string)> on_detected_;
    std::vector<std::uint32_t> ids_; // random, by local rank
    std::uint16_t port_ = 0;
    std::optional<rpc::Acceptor> listener_;
    std::list<Client> clients_;
    std::size_t accepted_ = 0;
};

} // namespace moor::agent
