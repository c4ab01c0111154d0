// Wires up two groups that may belong to different jobs, so that each member can reach every other.
//
// MPI_Comm_spawn, MPI_Comm_accept, MPI_Comm_connect, MPI_Comm_join and MPI_Intercomm_create all use it. They
// differ only in how the two leaders exchange bytes.
#pragma once

#include "comm/comm.hpp"
#include "runtime/runtime.hpp"
#include "util/codec.hpp"

#include <functional>

namespace moor::dpm {

// Sends these bytes to the other group's leader, and returns that leader's. It is called only at the leader,
// once in each round. If it throws an Error, the whole group fails with that text.
using LeaderExchange = std::function<Encoded(const Encoded& bytes, bool is_last)>;

// Collective over both groups. Returns their intercommunicator. A failure at any member is thrown as a
// WireupError at all of them.
comm::Comm connect_groups(runtime::Runtime& runtime, comm::Comm& local, Rank leader,
                          const LeaderExchange& exchange);

} // namespace moor::dpm
