// The explanation of the network choice: a table for people, and a JSON report for programs.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// A short table, in the form that `report` takes. The choice may be in any state.
std::string explain_text(const planner::NetworkChoice& choice);

// One JSON document with every rejected candidate and the whole plan::Job. Its keys and its enumerators'
// names are a stored format: later releases must be able to read them.
std::string explain_json(const planner::NetworkChoice& choice);

// Reads the job back from such a document. Throws an Error that says where the document is wrong.
plan::Job read_report(std::string_view json);

} // namespace moor::diagnose
