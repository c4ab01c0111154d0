#include "engine/shm_rendezvous.hpp"

#include "engine/bad_buffers.hpp"

#include <algorithm>

namespace moor::engine {
namespace {

// From here on, two copies cost more than a system call for each rank.
constexpr Bytes too_large_to_push = 96 * KiB;

// Up to here, one system call for a whole message is clearly better than two for its halves.
constexpr Bytes max_paired = 256 * KiB;

} // namespace

ShmRendezvous::ShmRendezvous(PeerId self, const Tuning& tuning, channel::Channel& channel,
                             RequestTable& requests, Rendezvous& rendezvous, const Waiter& waiter,
                             RingPrefetcher& prefetcher, RuntimeHooks& hooks)
    : self_(self),
      is_cma_enabled_(tuning.single_copy),
      min_push_packet_(tuning.use_cells ? 8 * KiB : 4 * KiB),
      channel_(channel),
      requests_(requests),
      rendezvous_(rendezvous),
      waiter_(waiter),
      prefetcher_(prefetcher),
      hooks_(hooks)
{
}

// Two ranks cannot copy at the same time on an oversubscribed node, or while the peer still has an earlier
// RTS of ours to serve.
bool ShmRendezvous::can_overlap_with(const Peer& peer) const
{
    return peer.is_local() && peer.id != self_ && !waiter_.is_oversubscribed() &&
           !requests_.contains(peer.latest_rts);
}

// Small packets overlap better: the receiver is idle during the first, and the sender during the last.
Bytes ShmRendezvous::push_packet_size(const Transfer& send) const
{
    return std::min(std::max(send.buffer.size / 8 / KiB * KiB, min_push_packet_), send.peer->max_packet);
}

bool ShmRendezvous::should_push(const Transfer& send) const
{
    Peer& to = *send.peer;
    const Bytes size = send.buffer.size;
    if (size >= too_large_to_push || to.credit.is_paused() || !can_overlap_with(to)) {
        return false;
    }
    const Bytes packets = 2 + size / push_packet_size(send);
    return to.shm.has_room(size + packets * 2 * link::shm::cache_line);
}

// Two copies through cells that are in the right caches beat CMA's one, but the sender must keep polling.
// Only one send at a time uses cells, because with CMA several receivers can read at once.
bool ShmRendezvous::should_use_cells(const Transfer& send) const
{
    const Peer& to = *send.peer;
    return send.is_blocking && can_overlap_with(to) && to.shm.has_cells_for(send.buffer.size) &&
           !requests_.contains(send_in_cells_);
}

// `should_push` has found room for all the packets.
void ShmRendezvous::push(const Transfer& send)
{
    const Bytes most = push_packet_size(send);
    for (Bytes offset = 0; offset < send.buffer.size; offset += most) {
        const Bytes size = std::min(most, send.buffer.size - offset);
        channel_.try_send(*send.peer, protocol::push_data, size,
                          [&](std::byte* room) { datatype::pack(send.buffer, offset, room, size); });
    }
    prefetcher_.on_sent(*send.peer, send.buffer.size);
}

void ShmRendezvous::on_rts_sent(const Transfer& send, bool uses_cells)
{
    send.peer->latest_rts = send.request_id;
    if (uses_cells) {
        send_in_cells_ = send.request_id;
    }
}

void ShmRendezvous::on_push_data(Peer& from, channel::Packet data)
{
    for (BacklogItem* item = pushed_.first(); item != nullptr; item = pushed_.after(*item)) {
        auto& receive = static_cast<Transfer&>(*item);
        if (receive.peer == &from) {
            const Bytes size = std::min(std::ssize(data), receive.accepted_size - receive.moved_size);
            datatype::unpack(receive.buffer, receive.moved_size, data.data(), size);
            receive.moved_size += size;
            if (receive.moved_size == receive.accepted_size) {
                pushed_.remove(receive);
                rendezvous_.complete_with_fin(receive);
            }
            return;
        }
    }
}

// A medium receive waits for the end of the poll. If a second comes from the same peer meanwhile, each
// rank copies one whole message.
void ShmRendezvous::start_cma(Transfer& receive, Arrival arrival)
{
    Peer& from = *receive.peer;
    from.shm.note_received(receive.accepted_size);
    if (!can_overlap_with(from) || !from.shm.can_use_cma()) {
        read_from(receive, 0);
    } else if (arrival != Arrival::now || receive.accepted_size > max_paired) {
        copy_in_halves(receive);
    } else if (Transfer* const first = std::exchange(unpaired_, nullptr); first == nullptr) {
        unpaired_ = &receive;
    } else if (first->peer == &from) {
        request_write(receive, 0);
        read_from(*first, 0);
        resolve_claim(receive, 0, true);
    } else {
        copy_in_halves(*first);
        unpaired_ = &receive;
    }
}

void ShmRendezvous::copy_in_halves(Transfer& receive)
{
    const Bytes half = receive.accepted_size / 2 / link::shm::cache_line * link::shm::cache_line;
    request_write(receive, half);
    const std::span front(receive.buffer.address, half);
    resolve_claim(receive, half, channel_.try_cma_read(*receive.peer, receive.remote_address, front));
}

// Reads from `offset` to the end of the message.
void ShmRendezvous::read_from(Transfer& receive, Bytes offset)
{
    const std::span rest(receive.buffer.address + offset, receive.accepted_size - offset);
    if (channel_.try_cma_read(*receive.peer, receive.remote_address + offset, rest)) {
        rendezvous_.complete_with_fin(receive);
    } else {
        fall_back_to_packets(receive);
    }
}

// Where the kernel allows CMA, a failure usually means that one of the two buffers is bad.
void ShmRendezvous::fall_back_to_packets(Transfer& receive)
{
    Peer& from = *receive.peer;
    if (from.shm.can_use_cma()) {
        requests_.assign_id(receive); // so that the check finds it
        abort_on_bad_buffer(requests_, channel_, hooks_);
        channel_.send(from, protocol::cma_failed, channel::as_packet(protocol::Reply{receive.remote_id}));
    }
    rendezvous_.send_cts(receive);
}

// Asks the sender to write from `offset` to the end of the message.
void ShmRendezvous::request_write(Transfer& receive, Bytes offset)
{
    Peer& from = *receive.peer;
    requests_.assign_id(receive);
    from.shm.open_claim(receive.remote_id);
    const auto address = reinterpret_cast<std::uint64_t>(receive.buffer.address + offset);
    const protocol::CmaWriteRequest request = {
        receive.remote_id, receive.request_id, address, offset, receive.accepted_size - offset,
    };
    channel_.send(from, protocol::cma_write_request, channel::as_packet(request));
}

// If the sender has won the claim, the FIN can go at once: the sender reads it only after it has written.
void ShmRendezvous::resolve_claim(Transfer& receive, Bytes offset, bool has_read_front)
{
    if (receive.peer->shm.cancel_claim()) {
        read_from(receive, has_read_front ? offset : 0);
    } else if (has_read_front) {
        receive.moved_size = receive.accepted_size;
        rendezvous_.send_fin(receive);
    }
}

void ShmRendezvous::on_write_request(Peer& from, const protocol::CmaWriteRequest& request)
{
    Transfer& send = requests_.find(request.sender_id, from);
    if (!from.is_local() || !send.buffer.is_plain() || request.offset < 0 || request.size < 0 ||
        request.size > send.buffer.size - request.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    // The reply must leave at once, since the program may make no further call for a long time.
    const bool can_reply = from.backlog.empty() && from.shm.has_room(sizeof(protocol::CmaWriteDone));
    if (!can_reply || !is_cma_enabled_ || !from.shm.take_claim(send.request_id)) {
        return;
    }
    const std::span share(send.buffer.address + request.offset, request.size);
    const bool has_written = channel_.try_cma_write(from, request.address, share);
    if (!has_written) {
        send.stage = Transfer::Stage::cma_failed;
    }
    const protocol::CmaWriteDone reply = {request.receiver_id, has_written ? 1U : 0U};
    channel_.send(from, protocol::cma_write_done, channel::as_packet(reply));
}

void ShmRendezvous::on_write_done(Peer& from, const protocol::CmaWriteDone& reply)
{
    Transfer& receive = requests_.find(reply.receiver_id, from);
    if (!from.is_local() || receive.stage != Transfer::Stage::receiving) {
        fail("a peer sent bytes that were not asked for");
    }
    if (reply.has_written != 0 && receive.moved_size == receive.accepted_size) {
        requests_.complete(receive);
    } else {
        receive.moved_size = 0;
        fall_back_to_packets(receive);
    }
}

} // namespace moor::engine
