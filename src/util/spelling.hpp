// Finds the name that a user probably meant, for "did you mean" hints.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace moor {

// The entry of `known` that is nearest to `typed` by edit distance. Empty if none is close.
std::string closest_match(std::string_view typed, std::span<const std::string> known);

} // namespace moor
