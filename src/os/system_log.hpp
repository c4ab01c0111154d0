// Reports network faults to syslog, where an administrator can see that the same NIC port fails job after
// job.
#pragma once

#include <string_view>

namespace moor::os {

// Sends the text as one line to the socket that MOOR_SYSLOG names. It never blocks, and never fails.
void log_to_syslog(std::string_view text);

} // namespace moor::os
