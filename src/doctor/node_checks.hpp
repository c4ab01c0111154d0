// The checks that one node can make without the others.
#pragma once

#include "doctor/report.hpp"
#include "planner/network_choice.hpp"
#include "survey/slurm_conf.hpp"

namespace moor::doctor {

// Checks that Slurm is configured to load Moor's plugins, and that it can load them.
void check_slurm(NodeReport& report, const survey::SlurmSetup& setup);

// Checks the settings, limits, devices and providers, from a dry run of the network choice on this node.
void check_node(NodeReport& report, const planner::NetworkChoice& dry_run);

// The fault of each candidate that ranks above the one that a job would take. Equal faults appear once.
std::vector<plan::Finding> faults_of_better_candidates(const planner::NetworkChoice& choice);

} // namespace moor::doctor
