#include "link/ofi/packets.hpp"

#include <algorithm>
#include <utility>

namespace moor::link::ofi {
namespace {

// Up to this size, copying a packet costs less than gathering it.
constexpr Bytes max_ungathered = 16 * KiB;

Bytes packet_size_for(const Domain& domain)
{
    return std::min(domain.provider().packet_size, domain.max_message()) / 8 * 8;
}

} // namespace

Packets::Packets(Endpoint& endpoint, PeerTable& peers)
    : endpoint_(endpoint),
      peers_(peers),
      packet_size_(packet_size_for(endpoint.domain())),
      inject_size_(endpoint.info().tx_attr->inject_size),
      max_always_injected_(std::min<std::size_t>(endpoint.domain().provider().max_inject, inject_size_)),
      low_watermark_(endpoint.domain().pools().packets / 2),
      buffers_(os::Mapping::anonymous(2 * packet_size_ * endpoint.domain().pools().packets)),
      registration_(endpoint.register_memory(
          {buffers_.data(), std::size_t(buffers_.size())},
          FI_SEND | FI_RECV | (endpoint.domain().rma_support() == RmaSupport::none ? 0 : FI_READ | FI_WRITE)))
{
    std::byte* next_buffer = buffers_.data();
    const auto add = [&](auto& operations, auto& free_list, std::size_t count) {
        operations.reserve(count);
        for (std::size_t index = 0; index < count; index++) {
            free_list.push_back(&operations.emplace_back(*this, next_buffer));
            next_buffer += packet_size_;
        }
    };
    const std::size_t count = endpoint.domain().pools().packets;
    add(sends_, free_sends_, count);
    add(receives_, free_receives_, std::min(count, receive_share()));
    post_receives();
}

std::size_t Packets::receive_share() const
{
    return std::max<std::size_t>(endpoint_.info().rx_attr->size / 2, 1);
}

// An injected packet holds no send buffer, so slow receivers cannot use them all up.
bool Packets::send(PeerId to, Bytes size)
{
    if (size <= max_always_injected_ || (size <= inject_size_ && is_low_on_buffers())) {
        const std::byte* packet = free_sends_.back()->buffer;
        return peers_.accepted(fi_inject(endpoint_.get(), packet, size, peers_.handle_of(to)), "fi_inject",
                               to);
    }
    return post_send(Send::Kind::plain, to, size);
}

Bytes Packets::max_copied() const
{
    const bool can_gather =
        !endpoint_.domain().needs_registration() && endpoint_.info().tx_attr->iov_limit > 1;
    return can_gather ? max_ungathered : packet_size_;
}

bool Packets::send_gathered(PeerId to, Bytes size, Packet body, void* owner)
{
    Send& operation = *free_sends_.back();
    const iovec parts[] = {{operation.buffer, std::size_t(size)},
                           {const_cast<std::byte*>(body.data()), body.size()}};
    if (!peers_.accepted(fi_sendv(endpoint_.get(), parts, nullptr, std::size(parts), peers_.handle_of(to),
                                  operation.context()),
                         "fi_sendv", to)) {
        return false;
    }
    operation.kind = Send::Kind::gathered;
    operation.peer = to;
    operation.body_size = std::ssize(body);
    operation.owner = owner;
    free_sends_.pop_back();
    return true;
}

// On verbs a probe is sent with a completion. Otherwise a connection that failed while it carried only
// injected packets would silently drop all later ones, although the path is healthy.
bool Packets::send_probe(PeerId to, Bytes size)
{
    const auto is_probe_to_peer = [to](const Send& other) {
        return other.kind == Send::Kind::probe && other.peer == to;
    };
    const bool is_tracked = endpoint_.domain().provider().quirks.silent_inject_failure &&
                            free_sends_.size() > low_watermark_ / 2 &&
                            std::ranges::none_of(sends_, is_probe_to_peer);
    return is_tracked ? post_send(Send::Kind::probe, to, size) : send(to, size);
}

bool Packets::post_send(Send::Kind kind, PeerId to, Bytes size)
{
    Send& operation = *free_sends_.back();
    operation.peer = to;
    const ssize_t result = fi_send(endpoint_.get(), operation.buffer, size, registration_.descriptor,
                                   peers_.handle_of(to), operation.context());
    if (!peers_.accepted(result, "fi_send", to)) {
        return false;
    }
    operation.kind = kind;
    free_sends_.pop_back();
    return true;
}

void Packets::post_receives()
{
    while (!free_receives_.empty()) {
        Receive& operation = *free_receives_.back();
        const ssize_t result = fi_recv(endpoint_.get(), operation.buffer, packet_size_,
                                       registration_.descriptor, FI_ADDR_UNSPEC, operation.context());
        if (result == -FI_EAGAIN) {
            return;
        }
        endpoint_.check(result, "fi_recv");
        free_receives_.pop_back();
    }
}

std::byte* Packets::borrow(std::size_t keep)
{
    if (free_sends_.size() <= std::max<std::size_t>(keep, 1)) {
        return nullptr;
    }
    std::byte* buffer = free_sends_.front()->buffer; // the last one belongs to `reserve`
    free_sends_.erase(free_sends_.begin());
    return buffer;
}

void Packets::give_back(std::byte* buffer)
{
    free_sends_.insert(free_sends_.begin(), &sends_[(buffer - buffers_.data()) / packet_size_]);
}

void Packets::Send::on_complete(const Completion&, Listener& listener)
{
    packets.free_sends_.push_back(this);
    const Kind done = std::exchange(kind, Kind::plain);
    if (done == Kind::gathered) {
        listener.on_bulk_done(owner, body_size);
    } else if (done == Kind::probe) {
        packets.peers_.forget_failure(peer);
    }
}

// A probe may hit a peer that is just closing its endpoint, and the next one then opens a new connection. So
// only a second failure in a row is a fault.
bool Packets::Send::recover(plan::FaultCode code)
{
    if (kind != Kind::probe) {
        return false;
    }
    kind = Kind::plain;
    packets.free_sends_.push_back(this);
    return packets.peers_.note_failure(peer, code);
}

void Packets::Receive::on_complete(const Completion& completion, Listener& listener)
{
    listener.on_packet(Packet(buffer, completion.len));
    packets.free_receives_.push_back(this);
}

// An oversized or truncated packet may come from outside the job. If a peer sent it, that peer sees the
// fault.
bool Packets::Receive::recover(plan::FaultCode)
{
    packets.free_receives_.push_back(this);
    return true;
}

} // namespace moor::link::ofi
