// A valid input for each fuzz target.
#pragma once

#include <string>

namespace moor::fuzz {

std::string sample_for(std::string_view target);

} // namespace moor::fuzz
