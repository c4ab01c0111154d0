// Catches a task that initializes another MPI library, which would otherwise run as a job of one.
//
// Every such library calls its launcher by PMI or PMIx. The tasks are told that both are at a port of this
// listener, on loopback. Moor's own library never calls there, so a caller that knows a task's id is another.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::agent {

class ForeignMpiListener {
public:
    // `caught` gets the words with which to end the job.
    ForeignMpiListener(os::EventLoop& loop, const rpc::AgentConfig& brief,
                       std::function<void(std::string)> caught);
    ForeignMpiListener(const ForeignMpiListener&) = delete;

    // The first call begins to listen.
    rpc::PmiAddress address_for(std::size_t local);

private:
    struct Call {
        os::Descriptor socket;
        std::string greeting = {};
        os::EventLoop::Registration watch = {};
    };

    void accept(os::Descriptor socket);
    void read(std::list<Call>::iterator call);
    std::string complaint_about(const std::string& greeting) const;

    os::EventLoop& loop_;
    const rpc::AgentConfig& brief_;
    std::function<void(std::string)> caught_;
    std::vector<std::uint32_t> ids_; // of the node's tasks
    std::uint16_t port_ = 0;
    std::optional<rpc::Acceptor> listener_;
    std::list<Call> calls_;
    std::size_t calls_taken_ = 0;
};

} // namespace moor::agent
