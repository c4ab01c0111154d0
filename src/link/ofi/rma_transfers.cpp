#include "link/ofi/rma_transfers.hpp"

#include "os/memory_map.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <utility>

namespace moor::link::ofi {

// An export may use at most half of the remaining pinnable memory, to leave the rest for bulk transfers.
std::optional<RemoteAddress> RmaTransfers::export_memory(const void* name, std::span<std::byte> memory)
{
    if (const auto found = exports_.find(name); found != exports_.end()) {
        return found->second.remote;
    }
    const Domain& domain = endpoint_.domain();
    if (domain.rma_support() == RmaSupport::none || std::ssize(memory) > domain.pinnable() / 2) {
        return std::nullopt;
    }
    // A NIC refuses invalid memory at registration. A software provider would drop the connection later, and
    // report that only to the peer.
    if (domain.rma_support() == RmaSupport::software &&
        os::MemoryMap().find_fault(memory, os::MemoryMap::Use::write)) {
        return std::nullopt;
    }
    std::optional<Registration> registration =
        endpoint_.try_register(memory, FI_REMOTE_READ | FI_REMOTE_WRITE);
    if (!registration) {
        return std::nullopt;
    }
    return exports_.emplace(name, std::move(*registration)).first->second.remote;
}

bool RmaTransfers::post(PeerId peer, const RmaOp& rma, void* owner)
{
    Access& access = accesses_.take(*this);
    access.peer = peer;
    access.rma = rma;
    access.owner = owner;
    const ssize_t result = prepare_memory(access) ? post_access(access) : -FI_EAGAIN;
    if (result != 0) {
        release(access);
    }
    return peers_.accepted(result, rma.direction == RmaOp::Direction::read ? "fi_readmsg" : "fi_writemsg",
                           peer);
}

// Short data is cheaper to copy than to register. When the buffers have run out, it is registered after all.
bool RmaTransfers::prepare_memory(Access& access)
{
    const std::span<std::byte> memory = access.rma.memory;
    const bool is_write = access.rma.direction == RmaOp::Direction::write;
    for (BounceBuffers* buffers : {&small_buffers_, &large_buffers_}) {
        access.copy = buffers->take(endpoint_, std::ssize(memory));
        if (access.copy != nullptr) {
            access.lender = buffers;
            if (is_write) {
                std::ranges::copy(memory, access.copy);
            }
            return true;
        }
    }
    if (std::ssize(memory) <= endpoint_.domain().max_transfer()) {
        access.registration = endpoint_.try_register(memory, is_write ? FI_WRITE : FI_READ);
    }
    return access.registration.has_value();
}

ssize_t RmaTransfers::post_access(Access& access)
{
    const RmaOp& rma = access.rma;
    const iovec local = {access.registration ? rma.memory.data() : access.copy, rma.memory.size()};
    void* descriptor = access.registration ? access.registration->descriptor : access.lender->descriptor();
    const fi_rma_iov remote = {rma.remote.address, rma.memory.size(), rma.remote.key};
    const fi_msg_rma message = {&local, &descriptor,      1, peers_.handle_of(access.peer), &remote,
                                1,      access.context(), 0};
    return rma.direction == RmaOp::Direction::read
               ? fi_readmsg(endpoint_.get(), &message, FI_COMPLETION)
               : fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

void RmaTransfers::Access::on_failed(Listener& listener)
{
    transfers.release(*this);
    listener.on_bulk_failed(owner);
}

void RmaTransfers::release(Access& access)
{
    if (access.copy != nullptr) {
        access.lender->give_back(std::exchange(access.copy, nullptr));
    }
    access.registration.reset();
    accesses_.release(access);
}

void RmaTransfers::Access::on_complete(const Completion&, Listener& listener)
{
    if (copy != nullptr && rma.direction == RmaOp::Direction::read) {
        std::copy_n(copy, rma.memory.size(), rma.memory.data());
    }
    transfers.release(*this);
    listener.on_bulk_done(owner, std::ssize(rma.memory));
}

} // namespace moor::link::ofi
