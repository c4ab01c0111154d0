// Formats a job's status for `moorctl status`, as text or as one line of JSON.
#pragma once

#include "rpc/wait_messages.hpp"

#include <string>

namespace moor::cmd {

// `label` names the job or its step.
std::string status_text(const std::string& label, const rpc::JobStatus& status);
std::string status_json(const std::string& label, const rpc::JobStatus& status);

} // namespace moor::cmd
