// Prints what happens in a MultirailCluster, for finding out why a test fails.
#pragma once

#include "testsuite/unit/channel/multirail_cluster.hpp"

namespace moor::unit {

// Prints the layout, and from then on each step of a repair and each report.
void trace(MultirailCluster& cluster);

// Prints both ends of each pair that has unfinished work.
void print_unfinished(MultirailCluster& cluster);

void print_event(const MultirailCluster& cluster, const std::string& text);

} // namespace moor::unit
