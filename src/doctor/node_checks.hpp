// What one node can find out by itself.
#pragma once

#include "doctor/report.hpp"
#include "planner/network_choice.hpp"
#include "survey/slurm_conf.hpp"

namespace moor::doctor {

// Checks that Slurm can load the plugins, and that it is told to.
void check_slurm(NodeReport& checkup, const survey::SlurmSetup& setup);

// Checks the settings, limits, devices and providers, from the node's rehearsal of a job's choice.
void check_node(NodeReport& checkup, const planner::NetworkChoice& rehearsal);

// What is wrong with each candidate ahead of the one that a job would take. Those that share a cause are
// told of once.
std::vector<plan::Finding> obstacles_of(const planner::NetworkChoice& choice);

} // namespace moor::doctor
