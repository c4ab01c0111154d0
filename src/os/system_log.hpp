// Writes to the system log.
#pragma once

#include <string_view>

namespace moor::os {

constexpr const char* syslog_tag = "moor";

// Sends one line of printable text to the socket that MOOR_SYSLOG names. It never blocks, and never fails.
void log_to_syslog(std::string_view line);

} // namespace moor::os
