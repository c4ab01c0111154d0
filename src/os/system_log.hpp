// Reports for the administrator, who sees the same port come up job after job.
#pragma once

#include <string_view>

namespace moor::os {

// Sends the text to the socket that MOOR_SYSLOG names, as one line. It never waits, and never fails.
void log_to_syslog(std::string_view text);

} // namespace moor::os
