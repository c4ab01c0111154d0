#include "agent/foreign_mpi.hpp"

#include "os/tcp_socket.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

// An id has ten digits and fits an int, which is what PMI's clients keep it in.
constexpr std::uint32_t lowest_id = 1'000'000'000;
constexpr std::size_t longest_greeting = 512;

// Any user of the node can call. With so few tries, none can guess an id or use up the agent's descriptors.
constexpr std::size_t most_stray_calls = 64;

} // namespace

ForeignMpiListener::ForeignMpiListener(os::EventLoop& loop, const rpc::AgentConfig& brief,
                                       std::function<void(std::string)> caught)
    : loop_(loop), brief_(brief), caught_(std::move(caught))
{
}

rpc::PmiAddress ForeignMpiListener::address_for(std::size_t local)
{
    if (ids_.empty()) {
        while (ids_.size() < brief_.ranks.size()) {
            ids_.push_back(lowest_id + rpc::random_number() % lowest_id);
        }
        if (os::Descriptor socket = os::listen_on_loopback()) {
            port_ = os::port_of(socket);
            listener_.emplace(loop_, std::move(socket),
                              [this](os::Descriptor caller) { accept(std::move(caller)); });
        }
    }
    return {port_, ids_.at(local)};
}

void ForeignMpiListener::accept(os::Descriptor socket)
{
    if (++calls_taken_ <= ids_.size() + most_stray_calls) {
        const auto call = calls_.insert(calls_.end(), {std::move(socket)});
        call->watch = loop_.watch(call->socket.get(), [this, call] { read(call); });
    }
}

// A library that is caught gets no answer, so it waits in silence until the job has been ended.
void ForeignMpiListener::read(std::list<Call>::iterator call)
{
    char part[longest_greeting];
    const ssize_t size = recv(call->socket.get(), part, sizeof part - call->greeting.size(), MSG_DONTWAIT);
    if (size <= 0) {
        calls_.erase(call);
    } else if (std::string complaint = complaint_about(call->greeting.append(part, size));
               !complaint.empty()) {
        call->watch = {};
        caught_(std::move(complaint));
    }
}

// Both protocols begin with the caller's name: PMI with its id, and PMIx with its namespace.
std::string ForeignMpiListener::complaint_about(const std::string& greeting) const
{
    for (std::size_t local = 0; local < ids_.size(); local++) {
        if (greeting.find(std::to_string(ids_[local])) == std::string::npos) {
            continue;
        }
        const char* advice =
            greeting.starts_with("cmd=")
                ? "likely cause: it was built for MPICH or Intel MPI, and its run path or a wrapper leads "
                  "there\n"
                  "  try: `moorctl run PROGRAM` in place of PROGRAM, inside any wrapper that sets LD_ "
                  "variables;"
                  " if it is linked statically, link it again with Moor's mpicc"
                : "likely cause: it was built for Open MPI, whose binary interface Moor does not have\n"
                  "  try: recompile it with Moor's mpicc, mpicxx or mpifort; if it was built for MPICH, use "
                  "`moorctl run PROGRAM`";
        return fmt::format("the program of rank {} on {} has loaded another MPI library, and not Moor\n  {}",
                           brief_.ranks[local], brief_.node_name, advice);
    }
    return "";
}

} // namespace moor::agent
