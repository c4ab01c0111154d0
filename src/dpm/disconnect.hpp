// MPI_Comm_disconnect.
#pragma once

#include "comm/comm.hpp"
#include "runtime/job_watch.hpp"
#include "runtime/runtime.hpp"

#include <memory>
#include <span>

namespace moor::dpm {

// Collective. Waits for the communicator's pending transfers. Afterwards its processes may exit
// independently, unless something else still connects them. `watches` are those that the communicator holds.
void disconnect(runtime::Runtime& runtime, comm::Comm& comm,
                std::span<const std::shared_ptr<runtime::JobWatch>> watches);

} // namespace moor::dpm
