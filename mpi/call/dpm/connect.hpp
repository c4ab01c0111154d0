// How two groups that may belong to different jobs become able to reach each other.
#pragma once

#include "mpi/call/coll/collective.hpp"
#include "rpc/connection.hpp"

#include <functional>

namespace moor::mpi {

// Gives the other group's leader these bytes, and returns its own. Only the leader's is called. If it throws,
// the whole group fails with that error.
using LeaderExchange = std::function<Encoded(const Encoded& bytes, bool is_last)>;

// Collective over both groups. Afterwards each member can reach every other, of either group, and the result
// joins the two. An error with no class of its own gets `error_class`.
comm::Comm connect_groups(comm::Comm& local, Rank leader, const LeaderExchange& bridge, int error_class);

// Makes progress while it waits. Throws an Error if `other_end` has gone.
rpc::Frame await_frame(rpc::Connection& connection, std::string_view other_end);

// Checks the arguments that the collective calls for dynamic processes have in common.
void check_root(const Communicator& comm, Rank root);

} // namespace moor::mpi
