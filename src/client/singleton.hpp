// Jobs of one process that has no launcher.
#pragma once

#include "client/job_client.hpp"
#include "rpc/step_config.hpp"

namespace moor::client {

// Makes this process a job of one. It gets a hub and an agent only if its policy needs them: to use a
// network, to explain the choice, or to report an error.
std::unique_ptr<JobClient> join_as_singleton(const rpc::NetworkOptions& options,
                                             const os::Environment& environment);

// Starts a hub and an agent for this process alone. With a `scope` other than `own_job`, the job only serves
// to find a network for a process of another job. Its failure then throws an Error, and the process goes on.
std::unique_ptr<JobClient>
start_singleton_job(const rpc::NetworkOptions& options,
                    rpc::SpawnInfo::NetworkScope scope = rpc::SpawnInfo::NetworkScope::own_job);

} // namespace moor::client
