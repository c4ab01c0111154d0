// How a *guest*, which is a rank of another release than its launcher's agent, finds the other ranks. Guests
// start a hub and agents of their own release, and need the launcher's only to pass on that hub's contact.
//
// All releases must speak this protocol, so it may gain lines, which the other end ignores, but not change.
// It is text, on a Unix socket.
//
//     guest > agent   join RANK [VALUE]   rank 0 gives the VALUE, which is one word
//     agent > guest   value VALUE         when all of the step's agents have reached their hub
//                     pmix                some cannot, so the ranks must use PMIx
//                     end STATUS [TEXT]   the job is over; print the TEXT, whose lines are separated by tabs
//     guest > agent   started             the guests' own agents now watch this rank
//                     abort STATUS        end the job, and print nothing
//     hub > agent     log TEXT            a line for the system log, from the guests' hub
#pragma once

#include <string>

namespace moor::rpc::guest {

constexpr std::size_t max_line_size = 64 << 10;

inline std::string socket_beside(const std::string& agent_socket)
{
    return agent_socket + "/guests";
}

} // namespace moor::rpc::guest
