// Large messages within a node, on which both ranks work at once.
//
// A sender pushes a middling message into the ring behind its offer, in case the receive is ready. One
// that it can stream through cells is asked for. Any other goes straight from memory to memory: the receiver
// reads one share, and invites the sender to write another. Whichever of the two gets to that share first
// claims it, so a sender that is computing holds nothing up.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

// From here on, two copies cost more than a system call for each rank.
constexpr Bytes too_large_to_push = 96 * KiB;

// Up to here, a system call for a whole message is clearly better than two for its halves.
constexpr Bytes largest_paired = 256 * KiB;

// The receiver is idle while the first is written, and the sender while the last is read.
Bytes piece_size_for(const channel::Peer& to, Bytes size, const Tuning& tuning)
{
    const Bytes least = tuning.use_cells ? 8 * KiB : 4 * KiB;
    return std::min(std::max(size / 8 / KiB * KiB, least), to.max_packet);
}

} // namespace

// Not if ranks take turns on a CPU, nor while the peer has an offer of ours to see to.
bool Engine::may_work_with(const channel::Peer& peer) const
{
    return peer.is_local() && peer.id != self_ && !waiter_.is_oversubscribed() &&
           !tickets_.contains(peer.credit.latest_offer);
}

bool Engine::may_push(const Transfer& send) const
{
    channel::Peer& to = *send.peer;
    const Bytes size = send.buffer.size;
    if (size >= too_large_to_push || to.credit.paused_by_peer || !may_work_with(to)) {
        return false;
    }
    const Bytes packets = 2 + size / piece_size_for(to, size, tuning_);
    return to.ring.reserve(size + packets * 2 * link::shm::cache_line) != nullptr;
}

// Two copies through cells that are in the right caches beat the kernel's one, but the sender must stay.
// It streams one message at a time, since several receivers can read at once.
bool Engine::may_stream(const Transfer& send) const
{
    const channel::Peer& to = *send.peer;
    return send.is_blocking && may_work_with(to) && to.port->cells().can_carry(send.buffer.size) &&
           !tickets_.contains(latest_stream_);
}

void Engine::push(const Transfer& send)
{
    const Bytes most = piece_size_for(*send.peer, send.buffer.size, tuning_);
    for (Bytes done = 0; done < send.buffer.size; done += most) {
        const Bytes size = std::min(most, send.buffer.size - done);
        channel_.try_send_ahead(*send.peer, protocol::piece, size,
                                [&](std::byte* room) { datatype::pack(send.buffer, done, room, size); });
    }
    expect_another(*send.peer, send.buffer.size);
}

void Engine::warm_ring()
{
    if (!last_addressee_->is_local() || !last_addressee_->ring.prefetch(last_size_)) {
        last_addressee_ = nullptr;
    }
}

// The pieces of an offer that found no receive are dropped.
void Engine::on_piece(channel::Peer& from, channel::Packet piece)
{
    for (channel::Outgoing* item = pushed_.first(); item != nullptr; item = pushed_.after(*item)) {
        auto& receive = static_cast<Transfer&>(*item);
        if (receive.peer == &from) {
            const Bytes size = std::min(std::ssize(piece), receive.goal - receive.moved);
            datatype::unpack(receive.buffer, receive.moved, piece.data(), size);
            receive.moved += size;
            if (receive.moved == receive.goal) {
                pushed_.remove(receive);
                conclude_taken(receive);
            }
            return;
        }
    }
}

// One that may get a partner is held until the end of this poll.
void Engine::read_from_neighbour(Transfer& receive, bool is_polling)
{
    channel::Peer& from = *receive.peer;
    from.port->cells().note_received(receive.goal);
    if (!may_work_with(from) || !from.port->can_use_cma(from.place)) {
        read_rest(receive, 0);
    } else if (!is_polling || receive.goal > largest_paired) {
        read_in_halves(receive);
    } else if (Transfer* const first = std::exchange(held_, nullptr); first == nullptr) {
        held_ = &receive;
    } else if (first->peer == &from) {
        invite_help(receive, 0);
        read_rest(*first, 0);
        settle_help(receive, 0, true);
    } else {
        read_in_halves(*first);
        held_ = &receive;
    }
}

void Engine::read_in_halves(Transfer& receive)
{
    const Bytes half = receive.goal / 2 / link::shm::cache_line * link::shm::cache_line;
    invite_help(receive, half);
    const std::span front(receive.buffer.address, half);
    settle_help(receive, half, channel_.read(*receive.peer, receive.peer_address, front));
}

void Engine::read_rest(Transfer& receive, Bytes offset)
{
    const std::span rest(receive.buffer.address + offset, receive.goal - offset);
    if (channel_.read(*receive.peer, receive.peer_address + offset, rest)) {
        conclude_taken(receive);
    } else {
        fall_back_to_packets(receive);
    }
}

// Where the kernel allows such copies, a failure usually means that one of the two buffers is bad.
void Engine::fall_back_to_packets(Transfer& receive)
{
    channel::Peer& from = *receive.peer;
    if (from.port->can_use_cma(from.place)) {
        give_ticket(receive);
        check_buffers();
        tell(from, protocol::copy_failed, protocol::Reply{receive.peer_ticket});
    }
    ask_for_piece(receive, false);
}

void Engine::invite_help(Transfer& receive, Bytes offset)
{
    channel::Peer& from = *receive.peer;
    give_ticket(receive);
    from.port->open_cma_claim(from.place, receive.peer_ticket);
    const auto address = reinterpret_cast<std::uint64_t>(receive.buffer.address + offset);
    tell(from, protocol::help,
         protocol::Help{receive.peer_ticket, receive.ticket, address, offset, receive.goal - offset});
}

// A sender that helps will have finished by the time that it reads `taken`.
void Engine::settle_help(Transfer& receive, Bytes offset, bool has_front)
{
    channel::Peer& from = *receive.peer;
    if (from.port->cancel_cma_claim(from.place)) {
        read_rest(receive, has_front ? offset : 0);
    } else if (has_front) {
        receive.moved = receive.goal;
        tell(from, protocol::fin, protocol::Reply{receive.peer_ticket});
    }
}

void Engine::on_help(channel::Peer& from, const protocol::Help& help)
{
    Transfer& send = holder_of(help.sender_ticket, from);
    if (!from.is_local() || !send.buffer.is_contiguous() || help.offset < 0 || help.size < 0 ||
        help.size > send.buffer.size - help.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    // The answer must leave at once, since the program may make no further call for a long time.
    const bool can_answer = from.backlog.empty() && from.ring.reserve(sizeof(protocol::Helped)) != nullptr;
    if (!can_answer || !tuning_.single_copy || !from.port->take_cma_claim(from.place, send.ticket)) {
        return;
    }
    const std::span share(send.buffer.address + help.offset, help.size);
    const bool has_written = channel_.write(from, help.address, share);
    if (!has_written) {
        send.stage = Transfer::Stage::thwarted;
    }
    tell(from, protocol::helped, protocol::Helped{help.receiver_ticket, has_written ? 1U : 0U});
}

void Engine::on_helped(channel::Peer& from, const protocol::Helped& helped)
{
    Transfer& receive = holder_of(helped.ticket, from);
    if (!from.is_local() || receive.stage != Transfer::Stage::receiving) {
        fail("a peer sent bytes that were not asked for");
    }
    if (helped.has_written != 0 && receive.moved == receive.goal) {
        conclude(receive);
    } else {
        receive.moved = 0;
        fall_back_to_packets(receive);
    }
}

} // namespace moor::engine
