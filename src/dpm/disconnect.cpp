#include "dpm/disconnect.hpp"

#include "dpm/blocking.hpp"
#include "runtime/remote_jobs.hpp"

#include <algorithm>

namespace moor::dpm {
namespace {

// This includes the transfers of requests that the program has freed. A receive that has matched keeps no
// envelope, so it counts if its sender is in the communicator.
bool has_pending_transfers(const comm::Comm& comm)
{
    return std::ranges::any_of(comm.engine().pending_transfers(), [&](const engine::Transfer* transfer) {
        return transfer->stage == engine::Transfer::Stage::receiving
                   ? comm.remote_group()->rank_of(transfer->peer->id).has_value()
                   : transfer->envelope.context == comm.context();
    });
}

} // namespace

void disconnect(runtime::Runtime& runtime, comm::Comm& comm,
                std::span<const std::shared_ptr<runtime::JobWatch>> watches)
{
    engine::Engine& engine = runtime.engine();
    engine.wait_until([&] { return !has_pending_transfers(comm); });
    run_collective(comm, coll::barrier); // after it, every rank has received all that it is going to
    engine.send_acks();                  // or a peer's MPI_Session_finalize would wait for this rank
    engine.progress();
    if (runtime.has_remote_jobs()) {
        runtime.remote_jobs().disconnect(*comm.remote_group());
        for (const auto& watch : watches) {
            runtime.remote_jobs().release_watch(watch);
        }
    }
}

} // namespace moor::dpm
