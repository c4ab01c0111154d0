#include "agent/foreign_mpi.hpp"

#include "os/random.hpp"
#include "os/tcp_socket.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

// An id has ten digits and fits in an int, because PMI clients store it in one.
constexpr std::uint32_t lowest_id = 1'000'000'000;
constexpr std::size_t max_handshake_size = 512;

// Any user of the node can connect. This limit keeps them from guessing an id or using up the agent's
// descriptors.
constexpr std::size_t max_stray_clients = 64;

} // namespace

ForeignMpiListener::ForeignMpiListener(os::EventLoop& loop, const rpc::AgentConfig& config,
                                       std::function<void(std::string)> on_detected)
    : loop_(loop), config_(config), on_detected_(std::move(on_detected))
{
}

rpc::PmiAddress ForeignMpiListener::address_for(std::size_t local_rank)
{
    if (ids_.empty()) {
        while (ids_.size() < config_.ranks.size()) {
            ids_.push_back(lowest_id + os::random_number() % lowest_id);
        }
        if (os::Descriptor socket = os::listen_on_loopback()) {
            port_ = os::port_of(socket);
            listener_.emplace(loop_, std::move(socket),
                              [this](os::Descriptor accepted) { accept(std::move(accepted)); });
        }
    }
    return {port_, ids_.at(local_rank)};
}

void ForeignMpiListener::accept(os::Descriptor socket)
{
    if (++accepted_ <= ids_.size() + max_stray_clients) {
        const auto client = clients_.insert(clients_.end(), {std::move(socket)});
        client->watch = loop_.watch(client->socket.get(), [this, client] { read(client); });
    }
}

// A detected library gets no reply, so it blocks without printing anything until the job is ended.
void ForeignMpiListener::read(std::list<Client>::iterator client)
{
    char part[max_handshake_size];
    const ssize_t size =
        recv(client->socket.get(), part, sizeof part - client->received.size(), MSG_DONTWAIT);
    if (size <= 0) {
        clients_.erase(client);
    } else if (std::string error = error_for(client->received.append(part, size)); !error.empty()) {
        client->watch = {};
        on_detected_(std::move(error));
    }
}

// Empty unless the bytes contain a task's id. Both protocols begin with it: PMI as the client's id, and PMIx
// within its namespace.
std::string ForeignMpiListener::error_for(const std::string& received) const
{
    for (std::size_t local_rank = 0; local_rank < ids_.size(); local_rank++) {
        if (received.find(std::to_string(ids_[local_rank])) == std::string::npos) {
            continue;
        }
        const char* advice =
            received.starts_with("cmd=")
                ? "likely cause: it was built for MPICH or Intel MPI, and its run path or a wrapper leads "
                  "there\n"
                  "  try: `moorctl run PROGRAM` in place of PROGRAM, inside any wrapper that sets LD_ "
                  "variables;"
                  " if it is linked statically, link it again with Moor's mpicc"
                : "likely cause: it was built for Open MPI, whose binary interface Moor does not have\n"
                  "  try: recompile it with Moor's mpicc, mpicxx or mpifort; if it was built for MPICH, use "
                  "`moorctl run PROGRAM`";
        return fmt::format("the program of rank {} on {} has loaded another MPI library, and not Moor\n  {}",
                           config_.ranks[local_rank], config_.node_name, advice);
    }
    return "";
}

} // namespace moor::agent
