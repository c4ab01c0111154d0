// A job that a process starts for itself alone, with a hub and an agent.
#pragma once

#include "client/job_client.hpp"
#include "rpc/step_config.hpp"

namespace moor::client {

// A job that has more `reach` serves only to find a network for a process of another job. Its failure is an
// Error, and not the end of the process.
std::unique_ptr<JobClient>
start_singleton_job(const rpc::NetworkOptions& wishes,
                    rpc::SpawnInfo::NetworkScope reach = rpc::SpawnInfo::NetworkScope::own_job);

} // namespace moor::client
