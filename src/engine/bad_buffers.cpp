// Telling a buffer that the program got wrong from a failure of the network.
//
// The kernel and the providers only say that a transfer has failed, and often drop the connection over it.
// So after any failure, and never before, the buffers of the transfers under way are examined.
#include "engine/engine.hpp"
#include "os/memory_map.hpp"

namespace moor::engine {

void Engine::check_buffers()
{
    std::optional<os::MemoryMap> map;
    const auto check = [&](const Transfer& transfer, Bytes size, bool is_inbound, const channel::Peer& peer) {
        if (!transfer.buffer.is_contiguous()) {
            return; // only this process copies it, and would get a signal
        }
        if (!map) {
            map.emplace();
        }
        const auto fault = map->find_fault(std::span(transfer.buffer.address, size),
                                           is_inbound ? os::MemoryMap::Use::write : os::MemoryMap::Use::read);
        if (fault) {
            surroundings_.abort_job(fmt::format(
                "the buffer for data {} rank {}{} {}", is_inbound ? "from" : "to",
                jobs().name_of(peer.id).rank, channel_.is_foreign(peer.id) ? " of another job" : "", *fault));
        }
    };
    for (const auto& [ticket, transfer] : tickets_) {
        if (transfer->stage == Transfer::Stage::receiving) {
            check(*transfer, transfer->goal, true,
                  *transfer->peer); // the program may name more room than it has
        } else if (transfer->stage != Transfer::Stage::posted) {
            check(*transfer, transfer->buffer.size, false, *transfer->peer);
        }
    }
    for (const channel::Piece* access : channel_.accesses()) {
        const auto& transfer = *static_cast<const Transfer*>(access->owner);
        check(transfer, transfer.buffer.size, transfer.is_get, *access->peer);
    }
}

} // namespace moor::engine
