#include "link/ofi/packets.hpp"

#include "link/ofi/receive_rings.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <utility>

namespace moor::link::ofi {
namespace {

// Above this size, a provider that needs no registration is faster if it reads the data in place.
constexpr Bytes max_copied_packet = 16 * KiB;

// Enough for two peers' windows and as much again. More would only take room in the caches.
constexpr Bytes max_send_memory = 2 * MiB;

constexpr std::size_t min_buffers = 8;
constexpr std::size_t buffers_not_lent = 3;

Bytes packet_size_for(const Domain& domain)
{
    return std::min(domain.provider().packet_size, domain.max_message()) / 8 * 8;
}

std::size_t buffer_count_for(const Domain& domain)
{
    return std::max<std::size_t>(domain.pools().packets / 4, min_buffers);
}

} // namespace

Packets::Packets(Endpoint& endpoint, PeerHandles& peers)
    : endpoint_(endpoint),
      peers_(peers),
      packet_size_(packet_size_for(endpoint.domain())),
      inject_size_(endpoint.info().tx_attr->inject_size),
      max_always_injected_(std::min<std::size_t>(endpoint.domain().provider().max_inject, inject_size_)),
      memory_(os::Mapping::anonymous(packet_size_ * buffer_count_for(endpoint.domain()))),
      registration_(endpoint.register_memory({memory_.data(), std::size_t(memory_.size())}, FI_SEND))
{
    buffers_.reserve(memory_.size() / packet_size_);
    for (Bytes offset = 0; offset < memory_.size(); offset += packet_size_) {
        free_buffers_.push_back(&buffers_.emplace_back(*this, memory_.data() + offset));
    }
}

Bytes Packets::max_copied() const
{
    const bool can_gather =
        !endpoint_.domain().needs_registration() && endpoint_.info().tx_attr->iov_limit > 1;
    return can_gather ? max_copied_packet : packet_size_;
}

// A packet may take two entries of the send queue, with its notice. A receiver returns credits only after
// half of its receives.
int Packets::max_burst() const
{
    const plan::RxmPools& pools = endpoint_.domain().pools();
    return std::min(pools.send_depth, pools.receive_depth) / 2 - 1;
}

// An injected packet holds no buffer, so slow receivers cannot use them all up.
bool Packets::send(PeerId to, Bytes size)
{
    if (size <= inject_size_ &&
        (size <= max_always_injected_ || 2 * free_buffers_.size() <= buffer_count())) {
        return inject(to, Packet(reserve(), size)) == SendStatus::copied;
    }
    return post_buffer(to, size, /*is_probe=*/false);
}

// Where the NICs acknowledge packets, a probe is sent with a completion, which fails if the path is dead. A
// connection that failed while it carried only injected packets would otherwise drop all later ones silently.
// A stopped peer may hold its probe's buffer for hours, so probes take at most half of them.
bool Packets::send_probe(PeerId to, Bytes size)
{
    const auto is_probe_to_peer = [to](const Buffer& other) { return other.is_probe && other.peer == to; };
    const bool is_tracked = endpoint_.domain().provider().nic_acks &&
                            2 * free_buffers_.size() > buffer_count() &&
                            std::ranges::none_of(buffers_, is_probe_to_peer);
    return is_tracked ? post_buffer(to, size, /*is_probe=*/true) : send(to, size);
}

bool Packets::post_buffer(PeerId to, Bytes size, bool is_probe)
{
    if (free_buffers_.size() == 1) {
        return false;
    }
    Buffer& buffer = *free_buffers_.back();
    buffer.peer = to;
    const iovec part = {buffer.memory, std::size_t(size)};
    const fi_msg message = {&part, &registration_.descriptor, 1, peers_.handle_of(to), buffer.context(), 0};
    const ssize_t result =
        is_probe ? fi_sendmsg(endpoint_.get(), &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE)
                 : fi_send(endpoint_.get(), buffer.memory, size, descriptor(), message.addr, message.context);
    if (!peers_.accepted(result, "fi_send", to)) {
        return false;
    }
    buffer.is_probe = is_probe;
    free_buffers_.pop_back();
    return true;
}

Bytes Packets::send_memory_size() const
{
    return std::min(endpoint_.domain().pools().packets * std::max(packet_size_, max_copied_packet),
                    max_send_memory);
}

void Packets::attach(std::span<const std::byte> memory)
{
    const bool may_write = endpoint_.domain().rma_support() != RmaSupport::none;
    attached_ = endpoint_.register_memory(memory, FI_SEND | (may_write ? FI_WRITE : 0));
}

// `post_operation` takes the peer's handle and libfabric's context.
SendStatus Packets::post(PeerId to, void* context, const char* call, auto post_operation)
{
    if (context == nullptr) {
        return SendStatus::refused;
    }
    const fi_addr_t handle = peers_.handle_of(to);
    InPlace& operation = in_place_.take(*this);
    operation.peer = to;
    operation.owner = context;
    const ssize_t result = post_operation(handle, operation.context());
    if (result != 0) [[unlikely]] {
        in_place_.release(operation);
    }
    return peers_.accepted(result, call, to) ? SendStatus::in_flight : SendStatus::refused;
}

SendStatus Packets::post_in_place(PeerId to, Packet packet, void* context)
{
    return post(to, context, "fi_send", [&](fi_addr_t handle, void* operation) {
        return fi_send(endpoint_.get(), packet.data(), packet.size(), attached_.descriptor, handle,
                       operation);
    });
}

SendStatus Packets::write_in_place(PeerId to, Packet packet, void* context, const ReceiveRing& ring,
                                   std::uint32_t slot)
{
    const std::uint32_t place = ReceiveRings::encode(ring.number, slot, packet.size());
    const std::uint64_t address = ring.start.address + slot * ReceiveRing::slot_size;
    if (ring.needs_notice) {
        return write_with_notice(to, packet, context, {ring.start.key, address}, place);
    }
    if (should_inject(packet, context)) {
        const fi_addr_t handle = peers_.handle_of(to);
        const ssize_t result = fi_inject_writedata(endpoint_.get(), packet.data(), packet.size(), place,
                                                   handle, address, ring.start.key);
        return peers_.accepted(result, "fi_inject_writedata", to) ? SendStatus::copied : SendStatus::refused;
    }
    return post(to, context, "fi_writedata", [&](fi_addr_t handle, void* operation) {
        return fi_writedata(endpoint_.get(), packet.data(), packet.size(), attached_.descriptor, place,
                            handle, address, ring.start.key, operation);
    });
}

// If the notice is refused, so is the packet. Its write then goes on, to slots that the receiver does not
// read until a later write has filled them.
SendStatus Packets::write_with_notice(PeerId to, Packet packet, void* context, RemoteAddress target,
                                      std::uint32_t place)
{
    SendStatus status = SendStatus::refused;
    if (!should_inject(packet, context)) {
        status = post(to, context, "fi_write", [&](fi_addr_t handle, void* operation) {
            return fi_write(endpoint_.get(), packet.data(), packet.size(), attached_.descriptor, handle,
                            target.address, target.key, operation);
        });
    } else if (peers_.accepted(fi_inject_write(endpoint_.get(), packet.data(), packet.size(),
                                               peers_.handle_of(to), target.address, target.key),
                               "fi_inject_write", to)) {
        status = SendStatus::copied;
    }

    const ReceiveRings::Notice notice = {target.key, place};
    if (status == SendStatus::refused ||
        inject(to, std::as_bytes(std::span(&notice, 1))) == SendStatus::copied) {
        return status;
    }
    return status == SendStatus::in_flight ? SendStatus::abandoned : SendStatus::refused;
}

bool Packets::send_gathered(PeerId to, Packet head, Packet body, void* context)
{
    const iovec parts[] = {{const_cast<std::byte*>(head.data()), head.size()},
                           {const_cast<std::byte*>(body.data()), body.size()}};
    return post(to, context, "fi_sendv", [&](fi_addr_t handle, void* operation) {
               return fi_sendv(endpoint_.get(), parts, nullptr, std::size(parts), handle, operation);
           }) == SendStatus::in_flight;
}

std::byte* Packets::borrow()
{
    if (free_buffers_.size() <= buffers_not_lent) {
        return nullptr;
    }
    std::byte* memory = free_buffers_.front()->memory; // the last one belongs to `reserve`
    free_buffers_.erase(free_buffers_.begin());
    return memory;
}

void Packets::give_back(std::byte* buffer)
{
    release(buffers_[(buffer - memory_.data()) / packet_size_]);
}

void Packets::release(Buffer& buffer)
{
    buffer.is_probe = false;
    free_buffers_.insert(free_buffers_.begin(), &buffer);
}

void Packets::Buffer::on_complete(const Completion&, Listener&)
{
    if (is_probe) {
        packets.peers_.forget_failure(peer);
    }
    packets.release(*this);
}

// A probe may hit a peer that is just closing its endpoint, and the next one then opens a new connection. So
// only a second failure in a row is a fault.
bool Packets::Buffer::recover(plan::FaultCode code)
{
    if (!std::exchange(is_probe, false) || !packets.peers_.note_failure(peer, code)) {
        return false;
    }
    packets.release(*this);
    return true;
}

void Packets::InPlace::on_complete(const Completion&, Listener& listener)
{
    packets.in_place_.release(*this);
    listener.on_sent(owner);
}

} // namespace moor::link::ofi
