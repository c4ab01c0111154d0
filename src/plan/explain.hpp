// The explanation of a choice, for people and for programs.
#pragma once

#include "plan/choice.hpp"

namespace moor::plan {

// A short table, in the form that `report` takes. It suits a choice in any state.
std::string explain_text(const Choice& choice);

// The same as one JSON document, which also holds the job that the choice was made from.
std::string explain_json(const Choice& choice);

// The job in such a document. Throws an Error that says where it is wrong.
Job read_report(std::string_view json);

} // namespace moor::plan
