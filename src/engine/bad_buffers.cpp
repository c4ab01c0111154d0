#include "engine/bad_buffers.hpp"

#include "engine/peer.hpp"
#include "os/memory_map.hpp"

#include <optional>

namespace moor::engine {

void abort_on_bad_buffer(const RequestTable& requests, const channel::Channel& channel, RuntimeHooks& hooks)
{
    std::optional<os::MemoryMap> map;
    const auto check = [&](const Transfer& transfer, Bytes size, bool is_inbound, PeerId peer) {
        if (!transfer.buffer.is_plain()) {
            return; // only this process copies such a buffer, and it would get a signal
        }
        if (!map) {
            map.emplace();
        }
        const auto fault = map->find_fault(std::span(transfer.buffer.address, size),
                                           is_inbound ? os::MemoryMap::Use::write : os::MemoryMap::Use::read);
        if (fault) {
            hooks.abort_job(fmt::format("the buffer for data {} rank {}{} {}", is_inbound ? "from" : "to",
                                        channel.jobs().name_of(peer).rank,
                                        channel.is_foreign(peer) ? " of another job" : "", *fault));
        }
    };
    for (const auto& [id, transfer] : requests.transfers()) {
        if (transfer->stage == Transfer::Stage::receiving) {
            // Only the part that the message fills, since a program may give a count beyond its buffer.
            check(*transfer, transfer->accepted_size, true, transfer->peer->id);
        } else if (transfer->stage != Transfer::Stage::posted) {
            check(*transfer, transfer->buffer.size, false, transfer->peer->id);
        }
    }
    for (const channel::LinkOp* op : channel.rma().in_flight()) {
        const auto& transfer = *static_cast<const Transfer*>(op->owner);
        check(transfer, transfer.buffer.size, transfer.is_get, op->peer->id);
    }
}

} // namespace moor::engine
