// The explanation of a choice, for people and for programs.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// A short table, in the form that `report` takes. It suits a choice in any state.
std::string explain_text(const planner::NetworkChoice& choice);

// The same as one JSON document, which also holds the job that the choice was made from.
std::string explain_json(const planner::NetworkChoice& choice);

// The job in such a document. Throws an Error that says where it is wrong.
plan::Job read_report(std::string_view json);

} // namespace moor::diagnose
