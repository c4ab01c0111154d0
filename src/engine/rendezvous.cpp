#include "engine/rendezvous.hpp"

#include "engine/eager.hpp"
#include "engine/shm_rendezvous.hpp"

#include <algorithm>
#include <cstring>

namespace moor::engine {

protocol::Rts Rendezvous::rts_for(const Transfer& send)
{
    const std::byte* address = send.buffer.is_contiguous() ? send.buffer.address : nullptr;
    return {send.envelope, send.request_id, send.buffer.size, reinterpret_cast<std::uint64_t>(address)};
}

bool Rendezvous::try_send_rts(Transfer& send, Bytes enclosed)
{
    requests_.assign_id(send);
    protocol::Rts rts = rts_for(send);
    const bool uses_cells = shm_.should_use_cells(send);
    if (uses_cells) {
        rts.address = 0;
    }
    const bool pushes = enclosed != send.buffer.size && shm_.should_push(send);
    const auto fill = [&](std::byte* room) {
        std::memcpy(room, &rts, sizeof rts);
        datatype::pack(send.buffer, 0, room + sizeof rts, enclosed);
    };
    const channel::Kind kind = pushes ? protocol::rts_push : protocol::rts;
    if (!channel_.try_send(*send.peer, kind, Bytes{sizeof rts} + enclosed, fill)) {
        return false;
    }
    if (pushes) {
        shm_.push(send);
    }
    shm_.on_rts_sent(send, uses_cells);
    send.peer->credit.charge_rts(enclosed);
    send.stage = Transfer::Stage::rts_sent;
    return true;
}

void Rendezvous::on_cts(Peer& from, const protocol::Cts& cts)
{
    Transfer& send = requests_.find(cts.sender_id, from);
    const bool is_inside = cts.offset >= 0 && cts.size > 0 && cts.accepted_size <= send.buffer.size &&
                           cts.offset < cts.accepted_size && cts.size <= cts.accepted_size - cts.offset;
    if (!is_inside || send.is_queued() || (cts.wants_bulk != 0 && !send.buffer.is_contiguous())) {
        fail("a peer asked for bytes that were not offered");
    }
    send.stage = cts.wants_bulk != 0 ? Transfer::Stage::sending_bulk : Transfer::Stage::sending_packets;
    send.remote_id = cts.receiver_id;
    send.accepted_size = cts.accepted_size;
    send.next_offset = cts.offset;
    send.end_offset = cts.offset + cts.size;
    channel_.queue_data(from, send);
}

channel::SendResult Rendezvous::send_data(Transfer& send)
{
    Peer& to = *send.peer;
    if (send.stage == Transfer::Stage::sending_bulk) {
        const std::span chunk(send.buffer.address + send.next_offset, send.buffer.address + send.end_offset);
        return channel_.try_send_bulk(to, link::BulkTag(send.remote_id), chunk, &send)
                   ? channel::SendResult::done
                   : channel::SendResult::retry;
    }

    // Whole cache lines, so that fixed-size elements rarely straddle two packets.
    const protocol::Data header = {send.remote_id};
    const Bytes most = (to.max_packet - Bytes{sizeof header}) / link::shm::cache_line * link::shm::cache_line;
    while (send.next_offset < send.end_offset) {
        const Bytes size = std::min(most, send.end_offset - send.next_offset);
        const auto fill = [&](std::byte* room) {
            std::memcpy(room, &header, sizeof header);
            datatype::pack(send.buffer, send.next_offset, room + sizeof header, size);
        };
        if (!channel_.try_send(to, protocol::data, Bytes{sizeof header} + size, fill)) {
            return channel::SendResult::retry;
        }
        send.next_offset += size;
        send.moved_size += size;
    }
    if (send.moved_size == send.accepted_size) {
        requests_.complete(send);
    }
    return channel::SendResult::done;
}

void Rendezvous::send_cancel(Transfer& send)
{
    send.stage = Transfer::Stage::cancelling;
    channel_.send(*send.peer, protocol::cancel, channel::as_packet(rts_for(send)));
}

bool Rendezvous::on_reply(Peer& from, const protocol::Reply& reply, Outcome outcome)
{
    Transfer& send = requests_.find(reply.sender_id, from);
    if (send.stage == Transfer::Stage::cma_failed) {
        return false; // the receiver sent this FIN before it learnt of the failure
    }
    send.status.outcome = outcome;
    const bool is_blocking = send.is_blocking;
    requests_.complete(send);
    return is_blocking;
}

UnexpectedMessage Rendezvous::parse_rts(Peer& from, channel::Packet packet)
{
    const auto rts = channel::payload_as<protocol::Rts>(packet);
    if (rts.size < 0) {
        fail("a peer offered a message of {} bytes", rts.size);
    }
    UnexpectedMessage message;
    message.envelope = rts.envelope;
    message.peer = &from;
    message.size = rts.size;
    message.sender_id = rts.sender_id;
    message.address = rts.address;
    message.has_data = std::ssize(packet) - Bytes{sizeof rts} == rts.size;
    return message;
}

void Rendezvous::accept(Transfer& receive, const UnexpectedMessage& message, channel::Packet data,
                        Arrival arrival)
{
    Peer& from = *message.peer;
    if (message.has_data) {
        if (message.sender_id != 0) {
            channel_.send(from, protocol::fin, channel::as_packet(protocol::Reply{message.sender_id}));
        }
        deliver_eager(requests_, receive, message.envelope, data);
        return;
    }

    receive.stage = Transfer::Stage::receiving;
    receive.peer = &from;
    receive.request_id = 0;
    receive.remote_id = message.sender_id;
    receive.remote_address = message.address;
    receive.accepted_size = std::min(message.size, receive.buffer.size);
    receive.moved_size = 0;
    receive.status = message.status();
    receive.status.size = receive.accepted_size;
    receive.status.outcome = receive.accepted_size < message.size ? Outcome::truncated : Outcome::success;

    const bool is_contiguous = message.address != 0 && receive.buffer.is_contiguous();
    if (receive.accepted_size == 0) {
        complete_with_fin(receive);
    } else if (arrival == Arrival::pushed) {
        shm_.expect_push(receive);
    } else if (is_contiguous && from.is_local() && shm_.is_cma_enabled()) {
        shm_.start_cma(receive, arrival);
    } else {
        send_cts(receive, is_contiguous && !from.is_local() ? Method::bulk : Method::packets);
    }
}

// Each chunk of a bulk transfer has its own CTS, so that none arrives before its receive is posted. If the
// link cannot post one, all the rest comes in packets.
void Rendezvous::send_cts(Transfer& receive, Method method)
{
    Peer& from = *receive.peer;
    const Bytes rest = receive.accepted_size - receive.moved_size;
    requests_.assign_id(receive);
    protocol::Cts cts = {
        receive.remote_id, receive.request_id, receive.accepted_size, receive.moved_size, rest, 0,
    };
    if (method == Method::bulk) {
        const std::span chunk(receive.buffer.address + receive.moved_size,
                              std::min(rest, channel_.max_bulk()));
        if (channel_.try_receive_bulk(from, link::BulkTag(receive.request_id), chunk, &receive)) {
            cts.size = std::ssize(chunk);
            cts.wants_bulk = 1;
        }
    }
    channel_.send(from, protocol::cts, channel::as_packet(cts));
}

void Rendezvous::send_fin(const Transfer& receive)
{
    channel_.send(*receive.peer, protocol::fin, channel::as_packet(protocol::Reply{receive.remote_id}));
}

void Rendezvous::complete_with_fin(Transfer& receive)
{
    send_fin(receive);
    requests_.complete(receive);
}

void Rendezvous::on_data(Peer& from, channel::Packet packet)
{
    Transfer& receive = requests_.find(channel::payload_as<protocol::Data>(packet).receiver_id, from);
    const channel::Packet data = packet.subspan(sizeof(protocol::Data));
    if (receive.stage != Transfer::Stage::receiving ||
        std::ssize(data) > receive.accepted_size - receive.moved_size) {
        fail("a peer sent bytes that were not asked for");
    }
    datatype::unpack(receive.buffer, receive.moved_size, data.data(), std::ssize(data));
    receive.moved_size += std::ssize(data);
    if (receive.moved_size == receive.accepted_size) {
        requests_.complete(receive);
    }
}

void Rendezvous::on_bulk_done(Transfer& transfer, Bytes size)
{
    transfer.moved_size += size;
    if (transfer.moved_size == transfer.accepted_size) {
        requests_.complete(transfer);
    } else if (transfer.stage == Transfer::Stage::receiving) {
        send_cts(transfer, Method::bulk);
    }
}

} // namespace moor::engine
