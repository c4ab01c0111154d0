#include "agent/local_listener.hpp"

#include "os/unix_socket.hpp"

namespace moor::agent {

LocalListener::LocalListener(os::EventLoop& loop, os::Descriptor listening, Handler on_first_message)
    : loop_(loop),
      on_first_message_(std::move(on_first_message)),
      acceptor_(loop, std::move(listening), [this](os::Descriptor socket) { accept(std::move(socket)); })
{
}

void LocalListener::accept(os::Descriptor socket)
{
    has_accepted_any_ = true;
    const auto entry = pending_.insert(pending_.end(), {nullptr, os::peer_pid(socket)});
    const auto received = [this, entry](const rpc::Frame& frame) {
        Client client = std::move(*entry);
        pending_.erase(entry);
        on_first_message_(std::move(client), frame);
    };
    const auto closed = [this, entry](const std::string&) { pending_.erase(entry); };
    entry->connection = std::make_unique<rpc::AsyncConnection>(
        loop_, rpc::Connection(std::move(socket)), rpc::AsyncConnection::Handlers{received, closed});
}

} // namespace moor::agent
