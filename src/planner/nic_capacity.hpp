// Whether a job fits the queues of a network's NICs.
#pragma once

#include "plan/fault_table.hpp"
#include "planner/networks.hpp"

namespace moor::planner {

// The limit of a NIC that the job would exceed with this provider if every rank talked to every other. None
// if there is no such limit, or if the records do not hold the limits.
std::optional<plan::Finding> find_exceeded_limit(const plan::Job& job, const Network& network,
                                                 std::string_view provider);

// A rank sizes ofi_rxm's queues once, for the NIC of its first rail. Whether the provider can then be opened
// on `secondary` too.
bool holds_same_queues(const plan::Job& job, const Network& first, const Network& secondary,
                       std::string_view provider);

} // namespace moor::planner
