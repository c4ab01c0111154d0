// Decides which rails a job uses while some NIC ports are out of service.
#pragma once

#include "plan/routing.hpp"
#include "planner/network_choice.hpp"

#include <set>

namespace moor::planner {

// The kernel routes by destination. So if each NIC of a node has its own subnet, a node that has lost one NIC
// cannot reach the other nodes' NICs in that subnet either. This adds those NICs to `out`.
std::set<plan::NicPort> with_their_subnets(const NetworkChoice& choice, std::set<plan::NicPort> out);

// Adds rails from `proved` until every pair of nodes has one that avoids the NIC ports in `out`: each
// preferred rail, then all active ones together, then each standby. Returns none if the proved rails are not
// enough.
std::optional<plan::Routing> route_around(const NetworkChoice& choice, plan::Bits proved,
                                          const std::set<plan::NicPort>& out);

} // namespace moor::planner
