// Offers and what follows them, mostly on the receiver's side.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

UnexpectedMessage message_in(channel::Peer& from, channel::Packet packet)
{
    const auto offer = channel::payload_as<protocol::Rts>(packet);
    if (offer.size < 0) {
        fail("a peer offered a message of {} bytes", offer.size);
    }
    UnexpectedMessage message;
    message.envelope = offer.envelope;
    message.peer = &from;
    message.size = offer.size;
    message.ticket = offer.ticket;
    message.address = offer.address;
    message.has_data = std::ssize(packet) - Bytes{sizeof offer} == offer.size;
    return message;
}

} // namespace

// Tells whether to read on. After a blocking send, a pushed reply should find its receive posted.
bool Engine::on_control(channel::Peer& from, channel::Kind kind, channel::Packet packet)
{
    if (kind == protocol::data) {
        on_data(from, packet);
    } else if (kind == protocol::piece) {
        on_piece(from, packet);
    } else if (kind == protocol::rts || kind == protocol::push) {
        on_offer(from, packet, kind == protocol::push ? Arrival::now_with_pieces : Arrival::now);
    } else if (kind == protocol::cts) {
        on_ask(from, channel::payload_as<protocol::Cts>(packet));
    } else if (kind == protocol::fin || kind == protocol::retracted) {
        Transfer& send = holder_of(channel::payload_as<protocol::Reply>(packet).ticket, from);
        if (send.stage != Transfer::Stage::thwarted) {
            send.status.outcome = kind == protocol::fin ? Outcome::success : Outcome::cancelled;
            const bool is_attended = send.is_blocking;
            conclude(send);
            return !is_attended || matcher_.has_receives();
        }
    } else if (kind == protocol::help) {
        on_help(from, channel::payload_as<protocol::Help>(packet));
    } else if (kind == protocol::helped) {
        on_helped(from, channel::payload_as<protocol::Helped>(packet));
    } else if (kind == protocol::retract) {
        on_retract(from, channel::payload_as<protocol::Rts>(packet));
    } else if (kind == protocol::flow) {
        on_flow(from, channel::payload_as<protocol::Flow>(packet));
    } else if (kind == protocol::holding) {
        on_holding(from, channel::payload_as<protocol::Holding>(packet));
    } else if (kind == protocol::want) {
        on_want(from, channel::payload_as<Envelope>(packet));
    } else if (kind == protocol::ahead) {
        on_ahead(message_in(from, packet.first(std::min(packet.size(), sizeof(protocol::Rts)))));
    } else if (kind == protocol::turn) {
        on_turn(from, channel::payload_as<protocol::Rts>(packet));
    } else if (kind == protocol::copy_failed) {
        check_buffers();
    } else {
        fail("a peer sent a packet of unknown kind {}", static_cast<int>(kind));
    }
    return true;
}

void Engine::on_offer(channel::Peer& from, channel::Packet packet, Arrival arrival)
{
    const UnexpectedMessage message = message_in(from, packet);
    match_or_store(message, message.has_data ? packet.subspan(sizeof(protocol::Rts)) : channel::Packet(),
                   arrival);
}

void Engine::match_or_store(const UnexpectedMessage& message, channel::Packet data, Arrival arrival)
{
    if (Transfer* receive = matcher_.take_receive(message.envelope)) {
        accept(*receive, message, data, arrival);
    } else {
        store(message, data);
    }
}

void Engine::on_retract(channel::Peer& from, const protocol::Rts& offer)
{
    if (UnexpectedMessage* message = matcher_.find_offer(offer.envelope, from, offer.ticket)) {
        matcher_.remove(*message);
        discard(*message);
    } else if (take_ahead(ahead_.find_offer(offer.envelope, from, offer.ticket)) == nullptr) {
        return; // it has matched
    }
    tell(from, protocol::retracted, protocol::Reply{offer.ticket});
}

void Engine::accept(Transfer& receive, const UnexpectedMessage& message, channel::Packet data,
                    Arrival arrival)
{
    channel::Peer& from = *message.peer;
    if (message.has_data) {
        if (message.ticket != 0) {
            tell(from, protocol::fin, protocol::Reply{message.ticket});
        }
        deliver(receive, message.envelope, data);
        return;
    }

    receive.stage = Transfer::Stage::receiving;
    receive.peer = &from;
    receive.ticket = 0;
    receive.peer_ticket = message.ticket;
    receive.peer_address = message.address;
    receive.goal = std::min(message.size, receive.buffer.size);
    receive.moved = 0;
    receive.status = message.status();
    receive.status.size = receive.goal;
    receive.status.outcome = receive.goal < message.size ? Outcome::truncated : Outcome::success;

    const bool is_contiguous = message.address != 0 && receive.buffer.is_contiguous();
    if (receive.goal == 0) {
        conclude_taken(receive);
    } else if (arrival == Arrival::now_with_pieces) {
        pushed_.push_back(receive);
    } else if (is_contiguous && from.is_local() && tuning_.single_copy) {
        read_from_neighbour(receive, arrival == Arrival::now);
    } else {
        ask_for_piece(receive, is_contiguous && !from.is_local());
    }
}

// A bulk transfer is asked for piece by piece, so that none arrives before its receive is posted.
// If the link has no room for one, the rest comes in packets.
void Engine::ask_for_piece(Transfer& receive, bool may_use_bulk)
{
    channel::Peer& from = *receive.peer;
    const Bytes rest = receive.goal - receive.moved;
    give_ticket(receive);
    protocol::Cts ask = {receive.peer_ticket, receive.ticket, receive.goal, receive.moved, rest, 0};
    if (may_use_bulk) {
        const std::span piece(receive.buffer.address + receive.moved, std::min(rest, channel_.max_bulk()));
        if (channel_.receive_bulk(from, link::BulkTag(receive.ticket), piece, &receive)) {
            ask.size = std::ssize(piece);
            ask.wants_bulk = 1;
        }
    }
    tell(from, protocol::cts, ask);
}

void Engine::on_data(channel::Peer& from, channel::Packet packet)
{
    Transfer& receive = holder_of(channel::payload_as<protocol::Data>(packet).ticket, from);
    const channel::Packet data = packet.subspan(sizeof(protocol::Data));
    if (receive.stage != Transfer::Stage::receiving || std::ssize(data) > receive.goal - receive.moved) {
        fail("a peer sent bytes that were not asked for");
    }
    datatype::unpack(receive.buffer, receive.moved, data.data(), std::ssize(data));
    receive.moved += std::ssize(data);
    if (receive.moved == receive.goal) {
        conclude(receive);
    }
}

bool Engine::try_rma(Transfer& transfer, PeerId peer, const link::RmaOp& access)
{
    require_unsevered();
    transfer.done = false;
    transfer.stage = Transfer::Stage::accessing;
    transfer.buffer = datatype::plain_bytes(access.memory.data(), std::ssize(access.memory));
    transfer.is_get = access.direction == link::RmaOp::Direction::read;
    return channel_.access(channel_.peer(peer), access, &transfer);
}

void Engine::on_bulk_done(void* owner, Bytes size)
{
    Transfer& transfer = *static_cast<Transfer*>(owner);
    if (transfer.stage == Transfer::Stage::accessing) {
        transfer.status.size = size;
        finish(transfer);
        return;
    }
    transfer.moved += size;
    if (transfer.moved == transfer.goal) {
        conclude(transfer);
    } else if (transfer.stage == Transfer::Stage::receiving) {
        ask_for_piece(transfer, true);
    }
}

// Peers name transfers by ticket rather than by address, so that no packet can make us follow a pointer.
void Engine::give_ticket(Transfer& transfer)
{
    if (transfer.ticket == 0) {
        transfer.ticket = next_ticket_++;
        tickets_.emplace(transfer.ticket, &transfer);
    }
}

Transfer& Engine::holder_of(std::uint64_t ticket, const channel::Peer& peer)
{
    const auto found = tickets_.find(ticket);
    if (found == tickets_.end() || found->second->peer != &peer) {
        fail("a peer spoke of a transfer that is not under way");
    }
    return *found->second;
}

void Engine::conclude_taken(Transfer& receive)
{
    tell(*receive.peer, protocol::fin, protocol::Reply{receive.peer_ticket});
    conclude(receive);
}

void Engine::conclude(Transfer& transfer)
{
    if (transfer.ticket != 0) {
        if (transfer.is_in_hold) [[unlikely]] {
            leave_hold(transfer);
        }
        tickets_.erase(std::exchange(transfer.ticket, 0));
    }
    transfer.stage = Transfer::Stage::idle;
    finish(transfer);
}

} // namespace moor::engine
