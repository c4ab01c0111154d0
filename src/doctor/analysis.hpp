// From measurements and facts to complaints. Pure functions.
#pragma once

#include "doctor/speeds.hpp"

namespace moor::doctor {

std::vector<Problem> analyse(const Trial& trial, std::span<const std::string> names);

// Names the nodes that differ from most in any fact.
std::vector<Problem> compare_facts(std::span<const NodeReport> nodes);

// Joins those that say the same of different nodes, and puts faults first.
std::vector<Problem> merge_problems(std::vector<Problem> complaints);

} // namespace moor::doctor
