// One-sided accesses with the provider's RMA. Whatever cannot start at once is refused, and goes as messages.
#include "link/ofi/fabric_link.hpp"

#include "os/memory_map.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>

namespace moor::link::ofi {

// Half of the memory that may be locked is left to transfers.
std::optional<RemoteAddress> FabricLink::export_memory(const void* name, std::span<std::byte> memory)
{
    auto found = exposures_.find(name);
    if (found == exposures_.end()) {
        if (rma_support() == RmaSupport::none || std::ssize(memory) > lockable_ / 2) {
            return std::nullopt;
        }
        // A card refuses bad memory. Software would drop the connection later, and tell only the other end.
        if (rma_support() == RmaSupport::software &&
            os::MemoryMap().find_fault(memory, os::MemoryMap::Use::write)) {
            return std::nullopt;
        }
        try {
            found =
                exposures_.try_emplace(name, Exposure{endpoint_.export_memory(memory), std::ssize(memory)})
                    .first;
        } catch (const FabricError&) {
            return std::nullopt;
        }
        lockable_ -= std::ssize(memory);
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
    if (const auto exposure = exposures_.extract(name)) {
        lockable_ += exposure.mapped().size;
    }
}

bool FabricLink::post_rma(PeerId peer, const RmaOp& access, void* owner)
{
    const Bytes size = std::ssize(access.memory);
    if (size <= packet_size_) {
        return access_by_copy(peer, access, owner);
    }
    const bool is_write = access.direction == RmaOp::Direction::write;
    auto registration =
        size <= max_bulk_ ? try_to_enrol(access.memory, is_write ? FI_WRITE : FI_READ) : std::nullopt;
    if (!registration) {
        return false;
    }
    Operation& operation =
        new_bulk({{}, Role::access, peer, access.memory.data(), {}, size, 0, owner, std::move(registration)});
    if (post_access(operation, access, operation.registration->descriptor)) {
        return true;
    }
    retire_bulk(operation);
    return false;
}

// Copying a packet's worth costs less than registering it.
bool FabricLink::access_by_copy(PeerId peer, const RmaOp& access, void* owner)
{
    if (idle_sends_.size() <= std::max<std::size_t>(few_sends_, 1)) {
        return false;
    }
    Operation& operation = *idle_sends_.front(); // the last is the draft
    operation.peer = peer;
    operation.size = std::ssize(access.memory);
    operation.owner = owner;
    operation.destination = {};
    if (access.direction == RmaOp::Direction::write) {
        std::ranges::copy(access.memory, operation.buffer);
    } else {
        operation.destination = access.memory;
    }
    if (!post_access(operation, access, registration_.descriptor)) {
        return false;
    }
    operation.role = Role::copied_access;
    idle_sends_.erase(idle_sends_.begin());
    return true;
}

bool FabricLink::post_access(Operation& operation, const RmaOp& access, void* descriptor)
{
    const iovec here = {operation.buffer, access.memory.size()};
    const fi_rma_iov there = {access.remote.address, access.memory.size(), access.remote.key};
    const fi_msg_rma message = {&here, &descriptor,        1, handle_of(operation.peer), &there,
                                1,     &operation.context, 0};
    if (access.direction == RmaOp::Direction::read) {
        return accepted(fi_readmsg(endpoint_.get(), &message, FI_COMPLETION), "fi_readmsg", operation.peer);
    }
    return accepted(fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                    "fi_writemsg", operation.peer);
}

void FabricLink::complete_copied_access(Operation& operation, Listener& listener)
{
    std::copy_n(operation.buffer, operation.destination.size(), operation.destination.data());
    listener.on_bulk_done(operation.owner, operation.size);
    operation.role = Role::send_packet;
    idle_sends_.push_back(&operation);
}

} // namespace moor::link::ofi
