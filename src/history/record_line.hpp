// A record's form in the system log: a headline for people, and then JSON.
//
//     uid 1000: ib0 on n2 has no carrier; record={"version":1,...}
//
// The record holds its own time, so nothing depends on what a logger puts in front of it.
#pragma once

#include "history/record.hpp"

#include <optional>
#include <string_view>

namespace moor::history {

// Leaves room for a time stamp, a host name and the tag within the 1,024 bytes of RFC 3164.
constexpr std::size_t max_line_size = 900;

// The most faults in one record. It bounds what a forged host list can expand to.
constexpr std::size_t max_faults = 512;

// One line of printable ASCII. A record that is too large loses the ends of its node list and texts first,
// and its certain faults last.
std::string format_record(Record record);

// Returns nothing for another program's line. Throws an Error for a line of Moor's that has no whole record.
// The faults of the result are sorted.
std::optional<Record> parse_record(std::string_view line);

} // namespace moor::history
