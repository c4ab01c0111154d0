// FabricLink's RMA. An operation that cannot start at once is refused, and the caller uses messages instead.
#include "link/ofi/fabric_link.hpp"

#include "os/memory_map.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>

namespace moor::link::ofi {

// An export may use at most half of the remaining pinnable memory, to leave the rest for bulk transfers.
std::optional<RemoteAddress> FabricLink::export_memory(const void* name, std::span<std::byte> memory)
{
    auto found = exports_.find(name);
    if (found == exports_.end()) {
        if (rma_support() == RmaSupport::none || std::ssize(memory) > pinnable_ / 2) {
            return std::nullopt;
        }
        // A NIC refuses invalid memory at registration. A software provider would drop the connection later,
        // and report that only to the peer.
        if (rma_support() == RmaSupport::software &&
            os::MemoryMap().find_fault(memory, os::MemoryMap::Use::write)) {
            return std::nullopt;
        }
        try {
            found =
                exports_
                    .try_emplace(name, ExportedRegion{endpoint_.export_memory(memory), std::ssize(memory)})
                    .first;
        } catch (const FabricError&) {
            return std::nullopt;
        }
        pinnable_ -= std::ssize(memory);
    }
    const std::uint64_t key = fi_mr_key(found->second.registration.region.get());
    if (key == FI_KEY_NOTAVAIL) {
        return std::nullopt;
    }
    const bool is_virtual = (endpoint_.info().domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    return RemoteAddress{key, is_virtual ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0};
}

void FabricLink::revoke_memory(const void* name)
{
    if (const auto region = exports_.extract(name)) {
        pinnable_ += region.mapped().size;
    }
}

bool FabricLink::post_rma(PeerId peer, const RmaOp& rma, void* owner)
{
    const Bytes size = std::ssize(rma.memory);
    if (size <= packet_size_) {
        return post_copied_rma(peer, rma, owner);
    }
    const bool is_write = rma.direction == RmaOp::Direction::write;
    auto registration =
        size <= max_bulk_ ? try_register(rma.memory, is_write ? FI_WRITE : FI_READ) : std::nullopt;
    if (!registration) {
        return false;
    }
    Operation& operation =
        new_bulk({{}, Type::rma, peer, rma.memory.data(), {}, size, 0, owner, std::move(registration)});
    if (post_rma_message(operation, rma, operation.registration->descriptor)) {
        return true;
    }
    release_bulk(operation);
    return false;
}

// Up to the size of a packet, copying is cheaper than registering.
bool FabricLink::post_copied_rma(PeerId peer, const RmaOp& rma, void* owner)
{
    if (free_sends_.size() <= std::max<std::size_t>(low_watermark_, 1)) {
        return false;
    }
    Operation& operation = *free_sends_.front(); // the last one belongs to `reserve`
    operation.peer = peer;
    operation.size = std::ssize(rma.memory);
    operation.owner = owner;
    operation.destination = {};
    if (rma.direction == RmaOp::Direction::write) {
        std::ranges::copy(rma.memory, operation.buffer);
    } else {
        operation.destination = rma.memory;
    }
    if (!post_rma_message(operation, rma, registration_.descriptor)) {
        return false;
    }
    operation.type = Type::copied_rma;
    free_sends_.erase(free_sends_.begin());
    return true;
}

bool FabricLink::post_rma_message(Operation& operation, const RmaOp& rma, void* descriptor)
{
    const iovec local = {operation.buffer, rma.memory.size()};
    const fi_rma_iov remote = {rma.remote.address, rma.memory.size(), rma.remote.key};
    const fi_msg_rma message = {&local, &descriptor,        1, handle_of(operation.peer), &remote,
                                1,      &operation.context, 0};
    if (rma.direction == RmaOp::Direction::read) {
        return accepted(fi_readmsg(endpoint_.get(), &message, FI_COMPLETION), "fi_readmsg", operation.peer);
    }
    return accepted(fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                    "fi_writemsg", operation.peer);
}

void FabricLink::complete_copied_rma(Operation& operation, Listener& listener)
{
    std::copy_n(operation.buffer, operation.destination.size(), operation.destination.data());
    listener.on_bulk_done(operation.owner, operation.size);
    operation.type = Type::send_packet;
    free_sends_.push_back(&operation);
}

} // namespace moor::link::ofi
