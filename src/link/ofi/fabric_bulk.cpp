// FabricLink's bulk transfers. They register the program's memory, or copy through packet buffers if that
// fails.
#include "link/ofi/fabric_link.hpp"

#include <rdma/fi_tagged.h>

#include <cstring>

namespace moor::link::ofi {
namespace {

// Copied bulk sends leave this many buffers for packets, so that a slow receiver blocks no other peer.
constexpr std::size_t buffers_kept_for_packets = 8;

std::uint64_t wire_tag(BulkTag tag)
{
    return static_cast<std::uint64_t>(tag) & ((std::uint64_t{1} << 48) - 1);
}

} // namespace

// Registration fails beyond RLIMIT_MEMLOCK, and for memory that the driver cannot pin, such as some file
// mappings.
std::optional<Registration> FabricLink::try_register(std::span<const std::byte> memory, std::uint64_t access)
{
    if (std::ssize(memory) > pinnable_) {
        return std::nullopt;
    }
    try {
        Registration registration = endpoint_.register_memory(memory, access);
        pinnable_ -= std::ssize(memory);
        return registration;
    } catch (const FabricError&) {
        return std::nullopt;
    }
}

bool FabricLink::receive_bulk(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner)
{
    auto registration = bulk_receives_left_ > 0 ? try_register(memory, FI_RECV) : std::nullopt;
    if (!registration) {
        return false; // the caller falls back to packets
    }
    bulk_receives_left_--;
    begin_bulk({{},
                Type::receive_bulk,
                from,
                memory.data(),
                tag,
                std::ssize(memory),
                0,
                owner,
                std::move(registration)});
    return true;
}

bool FabricLink::send_bulk(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner)
{
    begin_bulk({{},
                Type::send_bulk,
                to,
                const_cast<std::byte*>(memory.data()),
                tag,
                std::ssize(memory),
                0,
                owner,
                try_register(memory, FI_SEND)});
    return true;
}

FabricLink::Operation& FabricLink::new_bulk(Operation operation)
{
    Operation& made = free_bulk_.empty() ? operations_.emplace_back() : free_bulk_.pop();
    return made = std::move(operation);
}

// If the provider has no room, the transfer waits here and keeps its registration, which is costly to redo.
void FabricLink::begin_bulk(Operation operation)
{
    Operation& begun = new_bulk(std::move(operation));
    if (!begun.registration || !post_bulk(begun)) {
        waiting_bulk_.push_back(&begun);
    }
}

bool FabricLink::post_bulk(Operation& operation)
{
    std::byte* rest = operation.buffer + operation.moved;
    const Bytes size = operation.size - operation.moved;
    void* descriptor = operation.registration->descriptor;
    if (operation.type == Type::send_bulk) {
        return accepted(fi_tsend(endpoint_.get(), rest, size, descriptor, handle_of(operation.peer),
                                 wire_tag(operation.tag), &operation.context),
                        "fi_tsend", operation.peer);
    }
    const ssize_t result = fi_trecv(endpoint_.get(), rest, size, descriptor, FI_ADDR_UNSPEC,
                                    wire_tag(operation.tag), 0, &operation.context);
    if (result != -FI_EAGAIN) {
        endpoint_.check(result, "fi_trecv");
    }
    return result == 0;
}

// Returns true once all the data has been copied and posted.
bool FabricLink::send_by_copy(Operation& operation)
{
    while (operation.moved < operation.size && free_sends_.size() > buffers_kept_for_packets) {
        Operation& part = *free_sends_.front(); // the last one belongs to `reserve`
        const Bytes size = std::min(packet_size_, operation.size - operation.moved);
        std::memcpy(part.buffer, operation.buffer + operation.moved, size);
        part.peer = operation.peer;
        if (!accepted(fi_tsend(endpoint_.get(), part.buffer, size, registration_.descriptor,
                               handle_of(part.peer), wire_tag(operation.tag), &part.context),
                      "fi_tsend", part.peer)) {
            break;
        }
        free_sends_.erase(free_sends_.begin());
        operation.moved += size;
    }
    return operation.moved == operation.size;
}

// Returns whether any transfer has finished.
bool FabricLink::post_waiting_bulk(Listener& listener)
{
    bool any = false;
    for (Operation* operation : std::exchange(waiting_bulk_, {})) {
        if (!(operation->registration ? post_bulk(*operation) : send_by_copy(*operation))) {
            waiting_bulk_.push_back(operation);
        } else if (!operation->registration) {
            complete_bulk(*operation, listener);
            any = true;
        }
    }
    return any;
}

void FabricLink::release_bulk(Operation& operation)
{
    pinnable_ += operation.registration ? operation.size : 0;
    bulk_receives_left_ += operation.type == Type::receive_bulk ? 1 : 0;
    operation.registration.reset();
    free_bulk_.push(operation);
}

void FabricLink::complete_bulk(Operation& operation, Listener& listener)
{
    release_bulk(operation); // first, because the listener may ask for the next piece
    listener.on_bulk_done(operation.owner, operation.size);
}

} // namespace moor::link::ofi
