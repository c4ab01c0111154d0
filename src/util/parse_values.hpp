// Parses numbers and flags as people type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace moor {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

// Both ignore surrounding space, and return nothing unless the whole text is the value.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<bool> parse_flag(std::string_view text); // yes, on, true, 1 and their opposites, in any case

} // namespace moor
