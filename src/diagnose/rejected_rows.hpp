// The "rejected" rows of the explanation's table: one for each interface, with its most useful reason. The
// JSON report lists every provider on every network instead.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// The reason for an interface is the first of these that applies:
//
//     the best candidate on it has a fault      "verbs;ofi_rxm on ib0: ib0 has no IP address on n2"
//     an RDMA provider does not fit all nodes   "verbs;ofi_rxm on ib0: no RDMA device on n3"
//     it ranks below the chosen network         "eno1: it offers no RDMA"
//     it is in no candidate                     "lo: loopback does not leave the node"
//
// An interface that the job uses has a row only for the first two, which say why it does not run a better
// provider. Interfaces with the same reason share a row.
std::vector<std::string> rejected_rows(const planner::NetworkChoice& choice);

} // namespace moor::diagnose
