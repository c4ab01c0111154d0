#include "link/ofi/fabric_link.hpp"

#include "link/ofi/library.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>

namespace moor::link::ofi {
namespace {

// Up to this size ofi_rxm sends a packet at once, with no rendezvous of its own.
constexpr std::size_t preferred_packet = 16 * KiB;

// Sizes near 4 GiB overflow in some providers, whatever they advertise.
constexpr std::size_t preferred_bulk = 1024 * MiB;

constexpr std::size_t send_buffers = 64;
constexpr std::size_t receive_buffers = 64;

// ofi_rxd (1.17 and 2.x) loses its place in a message of several datagrams, and hangs, if a buffer is posted
// meanwhile for a message that came early. Enough senders can always make one come early, so on ofi_rxd
// everything goes in single datagrams.
bool needs_single_datagrams(const fi_info& info)
{
    return std::string_view(info.fabric_attr->prov_name).ends_with("ofi_rxd");
}

Bytes packet_size_for(const fi_info& info)
{
    const std::size_t limit =
        needs_single_datagrams(info) ? info.tx_attr->inject_size : info.ep_attr->max_msg_size;
    return std::min(preferred_packet, limit) / 8 * 8;
}

std::uint64_t tag_of(Cookie cookie)
{
    return static_cast<std::uint64_t>(cookie) & ((std::uint64_t{1} << 48) - 1);
}

} // namespace

FabricLink::FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book)
    : book_(std::move(book)),
      endpoint_(rail, peers),
      packet_size_(packet_size_for(endpoint_.info())),
      buffers_(Mapping::anonymous((send_buffers + receive_buffers) * packet_size_)),
      registration_(endpoint_.enrol({buffers_.data(), std::size_t(buffers_.size())}))
{
    std::byte* next_buffer = buffers_.data();
    const auto add = [&](std::vector<Operation*>& idle, Role role, std::size_t count) {
        for (std::size_t index = 0; index < count; index++) {
            Operation& operation = operations_.emplace_back();
            operation.role = role;
            operation.buffer = std::exchange(next_buffer, next_buffer + packet_size_);
            idle.push_back(&operation);
        }
    };

    // Bulk receives may share the provider's queue with packets, and must never crowd them out.
    const std::size_t half_of_queue = std::max<std::size_t>(endpoint_.info().rx_attr->size / 2, 1);
    bulk_receives_left_ = needs_single_datagrams(endpoint_.info()) ? 0 : half_of_queue - 1;
    add(idle_sends_, Role::send_packet, send_buffers);
    add(idle_receives_, Role::receive_packet, std::min(receive_buffers, half_of_queue));
    post_receives();
}

FabricLink::~FabricLink()
{
    // A region that is bound to the endpoint must outlive it; the buffers always must.
    endpoint_.close();
}

Bytes FabricLink::max_bulk() const
{
    return std::min(preferred_bulk, endpoint_.info().ep_attr->max_msg_size);
}

fi_addr_t FabricLink::handle_of(PeerId peer)
{
    const auto found = handles_.find(peer);
    if (found != handles_.end()) {
        return found->second;
    }
    return handles_[peer] = endpoint_.insert(book_.address_of(peer));
}

bool FabricLink::accepted(ssize_t result, const char* call, PeerId peer) const
{
    if (result == 0 || result == -FI_EAGAIN) [[likely]] {
        return result == 0;
    }
    fail("cannot send to {}: {} failed for {}: {}", book_.describe(peer), call, endpoint_.description(),
         library().strerror(static_cast<int>(-result)));
}

std::byte* FabricLink::draft()
{
    return idle_sends_.empty() ? nullptr : idle_sends_.back()->buffer;
}

bool FabricLink::send(PeerId to, Bytes size)
{
    Operation& operation = *idle_sends_.back();
    if (std::size_t(size) <= endpoint_.info().tx_attr->inject_size) {
        return accepted(fi_inject(endpoint_.get(), operation.buffer, size, handle_of(to)), "fi_inject", to);
    }
    operation.peer = to;
    const ssize_t result = fi_send(endpoint_.get(), operation.buffer, size, registration_.descriptor,
                                   handle_of(to), &operation.context);
    if (!accepted(result, "fi_send", to)) {
        return false;
    }
    idle_sends_.pop_back();
    return true;
}

FabricLink::Operation& FabricLink::prepare_bulk(Role role, Bytes size, Registration registration, void* owner)
{
    if (idle_bulk_.empty()) {
        idle_bulk_.push_back(&operations_.emplace_back());
    }
    Operation& operation = *idle_bulk_.back();
    operation.registration = std::move(registration);
    operation.role = role;
    operation.size = size;
    operation.owner = owner;
    idle_bulk_.pop_back();
    return operation;
}

void FabricLink::retire_bulk(Operation& operation)
{
    operation.registration = {};
    idle_bulk_.push_back(&operation);
}

bool FabricLink::receive_bulk(Cookie cookie, std::span<std::byte> memory, void* owner)
{
    if (bulk_receives_left_ == 0) {
        return false;
    }
    Registration registration;
    try {
        registration = endpoint_.enrol(memory, FI_RECV);
    } catch (const FabricError&) {
        return false; // too much to lock, most likely, and packets need no more
    }
    Operation& operation = prepare_bulk(Role::receive_bulk, memory.size(), std::move(registration), owner);
    const ssize_t result =
        fi_trecv(endpoint_.get(), memory.data(), memory.size(), operation.registration.descriptor,
                 FI_ADDR_UNSPEC, tag_of(cookie), 0, &operation.context);
    if (result == -FI_EAGAIN) {
        retire_bulk(operation);
        return false;
    }
    endpoint_.check(result, "fi_trecv");
    bulk_receives_left_--;
    return true;
}

bool FabricLink::send_bulk(PeerId to, Cookie cookie, std::span<const std::byte> memory, void* owner)
{
    Operation& operation =
        prepare_bulk(Role::send_bulk, memory.size(), endpoint_.enrol(memory, FI_SEND), owner);
    operation.peer = to;
    const ssize_t result =
        fi_tsend(endpoint_.get(), memory.data(), memory.size(), operation.registration.descriptor,
                 handle_of(to), tag_of(cookie), &operation.context);
    if (!accepted(result, "fi_tsend", to)) {
        retire_bulk(operation);
        return false;
    }
    return true;
}

void FabricLink::post_receives()
{
    while (!idle_receives_.empty()) {
        Operation& operation = *idle_receives_.back();
        const ssize_t result = fi_recv(endpoint_.get(), operation.buffer, packet_size_,
                                       registration_.descriptor, FI_ADDR_UNSPEC, &operation.context);
        if (result == -FI_EAGAIN) {
            return;
        }
        endpoint_.check(result, "fi_recv");
        idle_receives_.pop_back();
    }
}

bool FabricLink::poll(Listener& listener)
{
    post_receives(); // here, not after delivery, where it would delay the reply

    fi_cq_msg_entry entries[16];
    const ssize_t count = fi_cq_read(endpoint_.queue(), entries, std::size(entries));
    if (count == -FI_EAGAIN) {
        return false;
    }
    if (count == -FI_EAVAIL) {
        read_error();
        return true;
    }
    endpoint_.check(count, "fi_cq_read");
    for (const fi_cq_msg_entry& entry : std::span(entries, count)) {
        complete(*static_cast<Operation*>(entry.op_context), entry.len, listener);
    }
    return count > 0;
}

void FabricLink::complete(Operation& operation, Bytes size, Listener& listener)
{
    switch (operation.role) {
    case Role::send_packet:
        idle_sends_.push_back(&operation);
        return;
    case Role::receive_packet:
        listener.on_packet(Packet(operation.buffer, size));
        idle_receives_.push_back(&operation);
        return;
    case Role::receive_bulk:
        bulk_receives_left_++;
        [[fallthrough]];
    case Role::send_bulk:
        listener.on_bulk_done(operation.owner, operation.size);
        retire_bulk(operation);
        return;
    }
}

void FabricLink::read_error()
{
    fi_cq_err_entry error = {};
    const ssize_t result = fi_cq_readerr(endpoint_.queue(), &error, 0);
    if (result == -FI_EAGAIN) {
        return;
    }
    endpoint_.check(result, "fi_cq_readerr");

    auto* operation = static_cast<Operation*>(error.op_context);
    if (operation != nullptr && operation->role == Role::receive_packet) {
        // An oversized or broken-off packet may be a stranger's. If it was a peer's, the peer sees the fault.
        idle_receives_.push_back(operation);
        return;
    }
    const bool knows_peer = operation != nullptr && operation->role != Role::receive_bulk;
    fail("a transfer {} failed for {}: {} ({})",
         knows_peer ? "to " + book_.describe(operation->peer) : "with another rank", endpoint_.description(),
         library().strerror(error.err),
         fi_cq_strerror(endpoint_.queue(), error.prov_errno, error.err_data, nullptr, 0));
}

} // namespace moor::link::ofi
