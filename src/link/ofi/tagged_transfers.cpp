#include "link/ofi/tagged_transfers.hpp"

#include "link/ofi/receive_buffers.hpp"
#include "os/memory_map.hpp"
#include "util/error.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace moor::link::ofi {
namespace {

std::uint64_t wire_tag(BulkTag tag)
{
    return static_cast<std::uint64_t>(tag) & ((std::uint64_t{1} << 48) - 1);
}

} // namespace

std::optional<Registration> try_register_message(Endpoint& endpoint, std::span<const std::byte> memory,
                                                 std::uint64_t access)
{
    std::optional<Registration> registration = endpoint.try_register(memory, access);
    if (!registration && std::ssize(memory) <= endpoint.domain().pinnable()) {
        const auto use = access == FI_SEND ? os::MemoryMap::Use::read : os::MemoryMap::Use::write;
        if (const auto fault = os::MemoryMap().find_fault(memory, use)) {
            fail("the buffer of a message {}", *fault);
        }
    }
    return registration;
}

// Bulk receives may share the provider's receive queue with packets, and must always leave room for them.
TaggedTransfers::TaggedTransfers(Endpoint& endpoint, PeerHandles& peers, Packets& packets)
    : endpoint_(endpoint),
      peers_(peers),
      packets_(packets),
      receives_left_(endpoint.domain().provider().bulk == plan::BulkMethod::packets
                         ? 0
                         : ReceiveBuffers::queue_share(endpoint) - 1),
      takes_unexpected_(endpoint.domain().provider().sends_ahead && !endpoint.domain().needs_registration() &&
                        receives_left_ != 0)
{
}

bool TaggedTransfers::receive(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner)
{
    auto registration = receives_left_ > 0 ? try_register_message(endpoint_, memory, FI_RECV) : std::nullopt;
    if (!registration) {
        return false;
    }
    receives_left_--;
    begin(from, {true, tag, memory, owner, std::move(registration)});
    return true;
}

void TaggedTransfers::send(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner)
{
    const std::span rest(const_cast<std::byte*>(memory.data()), memory.size());
    begin(to, {false, tag, rest, owner, try_register_message(endpoint_, memory, FI_SEND)});
}

// If the provider has no room, the transfer waits here and keeps its registration, which is costly to redo.
void TaggedTransfers::begin(PeerId peer, Request request)
{
    Transfer& transfer = transfers_.take(*this);
    transfer.peer = peer;
    transfer.size = std::ssize(request.rest);
    transfer.request = std::move(request);
    try {
        if (!transfer.request.registration || !post(transfer)) {
            waiting_.push_back(&transfer);
        }
    } catch (const Fault&) {
        release(transfer);
        throw;
    }
}

bool TaggedTransfers::post(Transfer& transfer)
{
    const Request& request = transfer.request;
    void* descriptor = request.registration->descriptor;
    if (!request.is_receive) {
        return peers_.accepted(fi_tsend(endpoint_.get(), request.rest.data(), request.rest.size(), descriptor,
                                        peers_.handle_of(transfer.peer), wire_tag(request.tag),
                                        transfer.context()),
                               "fi_tsend", transfer.peer);
    }
    const ssize_t result = fi_trecv(endpoint_.get(), request.rest.data(), request.rest.size(), descriptor,
                                    FI_ADDR_UNSPEC, wire_tag(request.tag), 0, transfer.context());
    if (result != -FI_EAGAIN) {
        endpoint_.check(result, "fi_trecv");
    }
    return transfer.is_cancellable = result == 0;
}

// Returns true once all the data has been copied and posted.
bool TaggedTransfers::send_by_copy(Transfer& transfer)
{
    std::span<std::byte>& rest = transfer.request.rest;
    while (!rest.empty()) {
        std::byte* buffer = packets_.borrow();
        if (buffer == nullptr) {
            return false;
        }
        CopiedPart& part = copied_parts_.take(*this);
        part.peer = transfer.peer;
        part.buffer = buffer;
        const std::size_t size = std::min<std::size_t>(packets_.max_packet(), rest.size());
        std::memcpy(buffer, rest.data(), size);
        const ssize_t result =
            fi_tsend(endpoint_.get(), buffer, size, packets_.descriptor(), peers_.handle_of(part.peer),
                     wire_tag(transfer.request.tag), part.context());
        if (result != 0) {
            part.release();
            return peers_.accepted(result, "fi_tsend", transfer.peer);
        }
        rest = rest.subspan(size);
    }
    return true;
}

bool TaggedTransfers::post_waiting(Listener& listener)
{
    bool any = false;
    for (std::size_t left = waiting_.size(); left > 0; left--) {
        Transfer* transfer = waiting_.front();
        waiting_.pop_front();
        const bool is_copied = !transfer->request.registration;
        bool is_posted = false;
        try {
            is_posted = is_copied ? send_by_copy(*transfer) : post(*transfer);
        } catch (const Error&) {
            transfer->on_failed(listener);
            throw;
        }
        if (!is_posted) {
            waiting_.push_back(transfer);
        } else if (is_copied) {
            finish(*transfer, listener);
            any = true;
        }
    }
    return any;
}

void TaggedTransfers::cancel(PeerId peer, Listener& listener)
{
    for (Transfer* transfer : std::exchange(waiting_, {})) {
        transfer->peer == peer ? transfer->on_failed(listener) : waiting_.push_back(transfer);
    }
    for (Transfer& transfer : transfers_.all()) {
        if (transfer.peer == peer && std::exchange(transfer.is_cancellable, false)) {
            fi_cancel(&endpoint_.get()->fid, transfer.context());
        }
    }
}

void TaggedTransfers::release(Transfer& transfer)
{
    receives_left_ += transfer.request.is_receive ? 1 : 0;
    transfer.is_cancellable = false;
    transfer.request.registration.reset();
    transfers_.release(transfer);
}

// The listener is called last, because it may ask for the next piece.
void TaggedTransfers::finish(Transfer& transfer, Listener& listener)
{
    release(transfer);
    listener.on_bulk_done(transfer.request.owner, transfer.size);
}

void TaggedTransfers::Transfer::on_failed(Listener& listener)
{
    bulk.release(*this);
    listener.on_bulk_failed(request.owner);
}

void TaggedTransfers::Transfer::on_complete(const Completion& completion, Listener& listener)
{
    is_cancellable = false;
    if (!request.is_receive || completion.len >= request.rest.size()) {
        bulk.finish(*this, listener);
        return;
    }
    request.rest = request.rest.subspan(completion.len);
    if (!bulk.post(*this)) {
        bulk.waiting_.push_back(this);
    }
}

void TaggedTransfers::CopiedPart::release()
{
    bulk.packets_.give_back(buffer);
    bulk.copied_parts_.release(*this);
}

} // namespace moor::link::ofi
