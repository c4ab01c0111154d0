// Times as an administrator types and reads them. Both use the local time zone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace moor::history {

// Takes an age such as "90m", "12h", "7d" or "2w", or a date such as "2027-01-31", which "14:30" or
// "14:30:15" may follow. Times are in seconds since the epoch.
std::optional<std::uint64_t> parse_time(std::string_view text, std::uint64_t now);

// "2027-01-31 14:30"
std::string format_time(std::uint64_t time);

} // namespace moor::history
