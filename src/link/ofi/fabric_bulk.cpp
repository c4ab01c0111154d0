// Bulk transfers: registering the program's memory, or copying through where that cannot be done.
#include "link/ofi/fabric_link.hpp"

#include <rdma/fi_tagged.h>

#include <cstring>

namespace moor::link::ofi {
namespace {

// Copies leave these to packets, so that a peer that is slow to receive holds up no other.
constexpr std::size_t buffers_kept_for_packets = 8;

std::uint64_t tag_of(BulkTag cookie)
{
    return static_cast<std::uint64_t>(cookie) & ((std::uint64_t{1} << 48) - 1);
}

} // namespace

// It fails past the limit on locked memory, and for memory that a driver cannot pin, such as some files'.
std::optional<Registration> FabricLink::try_to_enrol(std::span<const std::byte> memory, std::uint64_t access)
{
    if (std::ssize(memory) > lockable_) {
        return std::nullopt;
    }
    try {
        Registration registration = endpoint_.register_memory(memory, access);
        lockable_ -= std::ssize(memory);
        return registration;
    } catch (const FabricError&) {
        return std::nullopt;
    }
}

bool FabricLink::receive_bulk(PeerId from, BulkTag cookie, std::span<std::byte> memory, void* owner)
{
    auto registration = bulk_receives_left_ > 0 ? try_to_enrol(memory, FI_RECV) : std::nullopt;
    if (!registration) {
        return false; // packets need no registration
    }
    bulk_receives_left_--;
    begin_bulk({{},
                Role::receive_bulk,
                from,
                memory.data(),
                cookie,
                std::ssize(memory),
                0,
                owner,
                std::move(registration)});
    return true;
}

bool FabricLink::send_bulk(PeerId to, BulkTag cookie, std::span<const std::byte> memory, void* owner)
{
    begin_bulk({{},
                Role::send_bulk,
                to,
                const_cast<std::byte*>(memory.data()),
                cookie,
                std::ssize(memory),
                0,
                owner,
                try_to_enrol(memory, FI_SEND)});
    return true;
}

FabricLink::Operation& FabricLink::new_bulk(Operation operation)
{
    if (idle_bulk_.empty()) {
        idle_bulk_.push_back(&operations_.emplace_back());
    }
    Operation& made = *idle_bulk_.back() = std::move(operation);
    idle_bulk_.pop_back();
    return made;
}

// A transfer that the provider has no room for waits here with its registration, which is costly to redo.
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
    if (operation.role == Role::send_bulk) {
        return accepted(fi_tsend(endpoint_.get(), rest, size, descriptor, handle_of(operation.peer),
                                 tag_of(operation.cookie), &operation.context),
                        "fi_tsend", operation.peer);
    }
    const ssize_t result = fi_trecv(endpoint_.get(), rest, size, descriptor, FI_ADDR_UNSPEC,
                                    tag_of(operation.cookie), 0, &operation.context);
    if (result != -FI_EAGAIN) {
        endpoint_.check(result, "fi_trecv");
    }
    return result == 0;
}

// Tells whether all of it has been copied.
bool FabricLink::copy_through(Operation& operation)
{
    while (operation.moved < operation.size && idle_sends_.size() > buffers_kept_for_packets) {
        Operation& part = *idle_sends_.front(); // the last is the draft
        const Bytes size = std::min(packet_size_, operation.size - operation.moved);
        std::memcpy(part.buffer, operation.buffer + operation.moved, size);
        part.peer = operation.peer;
        if (!accepted(fi_tsend(endpoint_.get(), part.buffer, size, registration_.descriptor,
                               handle_of(part.peer), tag_of(operation.cookie), &part.context),
                      "fi_tsend", part.peer)) {
            break;
        }
        idle_sends_.erase(idle_sends_.begin());
        operation.moved += size;
    }
    return operation.moved == operation.size;
}

// Tells whether any transfer has finished.
bool FabricLink::post_waiting_bulk(Listener& listener)
{
    bool any = false;
    for (Operation* operation : std::exchange(waiting_bulk_, {})) {
        if (!(operation->registration ? post_bulk(*operation) : copy_through(*operation))) {
            waiting_bulk_.push_back(operation);
        } else if (!operation->registration) {
            complete_bulk(*operation, listener);
            any = true;
        }
    }
    return any;
}

void FabricLink::retire_bulk(Operation& operation)
{
    lockable_ += operation.registration ? operation.size : 0;
    bulk_receives_left_ += operation.role == Role::receive_bulk ? 1 : 0;
    operation.registration.reset();
    idle_bulk_.push_back(&operation);
}

void FabricLink::complete_bulk(Operation& operation, Listener& listener)
{
    retire_bulk(operation); // first, because the listener may ask for the next piece
    listener.on_bulk_done(operation.owner, operation.size);
}

} // namespace moor::link::ofi
