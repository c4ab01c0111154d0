// Decides which rails a job uses while some NIC ports are out of service.
#pragma once

#include "plan/routing.hpp"
#include "planner/network_choice.hpp"

#include <set>

namespace moor::planner {

// Uses the active rails among `proved`, and adds standby rails only until every pair of nodes has a rail
// that avoids the NIC ports in `out`. Returns none if the proved rails are not enough for that.
std::optional<plan::Routing> route_around(const NetworkChoice& choice, plan::Bits proved,
                                          const std::set<plan::NicPort>& out);

} // namespace moor::planner
