// Catches a task that initializes another MPI library, which would otherwise run as a job of one.
//
// Every such library calls its launcher by PMI or PMIx. The tasks are told that both are at a port of this
// listener, on loopback. Moor's own library never calls there, so a caller that knows a task's id is another.
#pragma once

#include "boot/line.hpp"
#include "boot/messages.hpp"

#include <list>

namespace moor::agent {

class ForeignMpiListener {
public:
    // `caught` gets the words with which to end the job.
    ForeignMpiListener(boot::Loop& loop, const boot::AgentBrief& brief,
                       std::function<void(std::string)> caught);
    ForeignMpiListener(const ForeignMpiListener&) = delete;

    // The first call begins to listen.
    boot::PmiAddress address_for(std::size_t local);

private:
    struct Call {
        Descriptor socket;
        std::string greeting = {};
        boot::Loop::Registration watch = {};
    };

    void accept(Descriptor socket);
    void read(std::list<Call>::iterator call);
    std::string complaint_about(const std::string& greeting) const;

    boot::Loop& loop_;
    const boot::AgentBrief& brief_;
    std::function<void(std::string)> caught_;
    std::vector<std::uint32_t> ids_; // of the node's tasks
    std::uint16_t port_ = 0;
    std::optional<boot::Listener> listener_;
    std::list<Call> calls_;
    std::size_t calls_taken_ = 0;
};

} // namespace moor::agent
