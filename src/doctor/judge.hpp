// From measurements and facts to complaints. Pure functions.
#pragma once

#include "doctor/speeds.hpp"

namespace moor::doctor {

std::vector<Complaint> judge(const Trial& trial, std::span<const std::string> names);

// Names the nodes that differ from most in any fact.
std::vector<Complaint> compare_facts(std::span<const Checkup> nodes);

// Joins those that say the same of different nodes, and puts faults first.
std::vector<Complaint> fold_complaints(std::vector<Complaint> complaints);

} // namespace moor::doctor
