#include "engine/rendezvous.hpp"

#include "engine/device_rendezvous.hpp"
#include "engine/eager.hpp"
#include "engine/shm_rendezvous.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

namespace moor::engine {

void begin_receiving(Transfer& receive, const UnexpectedMessage& message)
{
    receive.stage = Transfer::Stage::receiving;
    receive.peer = message.peer;
    receive.request_id = 0;
    receive.remote_id = message.sender_id;
    receive.remote_address = message.address;
    receive.accepted_size = std::min(message.size, receive.buffer.size);
    receive.moved_size = 0;
    receive.status = message.status();
    receive.status.size = receive.accepted_size;
    receive.status.outcome = receive.accepted_size < message.size ? Outcome::truncated : Outcome::success;
}

protocol::Rts Rendezvous::rts_for(const Transfer& send)
{
    if (DeviceRendezvous::suits(send)) [[unlikely]] {
        return {send.envelope, send.request_id, send.buffer.size, protocol::in_device_memory};
    }
    const std::byte* address =
        send.peer->is_local() && send.buffer.is_plain() ? send.buffer.address : nullptr;
    return {send.envelope, send.request_id, send.buffer.size, reinterpret_cast<std::uint64_t>(address)};
}

// A message that fits a packet is not worth registering. It must also differ in size from any offer, or the
// receiver would take the one for the other.
bool Rendezvous::is_bulk(const Transfer& send)
{
    const Bytes max_small =
        std::max<Bytes>(send.peer->max_copied - Bytes{sizeof(protocol::Rts)}, sizeof(channel::Offer));
    return !send.peer->is_local() && send.buffer.is_plain() && send.buffer.size > max_small;
}

// The offer is kept while the RTS waits for room, since exposing the memory again could be costly.
channel::Packet Rendezvous::offer_for(Transfer& send, bool may_send_ahead)
{
    if (!is_bulk(send)) {
        return {};
    }
    channel::BulkSender& sender = channel_.bulk_sender();
    if (send.offer == channel::OfferId::none) {
        send.offer = sender.open(*send.peer, std::span(send.buffer.address, send.buffer.size), &send);
    }
    return sender.expose(send.offer, may_send_ahead);
}

bool Rendezvous::try_send_rts(Transfer& send, Bytes enclosed)
{
    requests_.assign_id(send);
    protocol::Rts rts = rts_for(send);
    if (rts.address == protocol::in_device_memory && enclosed == 0) [[unlikely]] {
        return device_.or_end_job([&] { return try_send_device_rts(send, rts); });
    }
    const bool uses_cells = shm_.should_use_cells(send);
    if (uses_cells) {
        rts.address = 0;
    }
    const bool pushes = enclosed != send.buffer.size && shm_.should_push(send);
    const channel::Packet offer =
        enclosed == 0 ? offer_for(send, !send.peer->credit.is_paused()) : channel::Packet();
    const auto fill = [&](std::byte* room) {
        std::memcpy(room, &rts, sizeof rts);
        std::copy(offer.begin(), offer.end(), room + sizeof rts);
        datatype::pack(send.buffer, 0, room + sizeof rts, enclosed);
    };
    const channel::Kind kind = pushes ? protocol::rts_push : protocol::rts;
    if (!channel_.try_send(*send.peer, kind, Bytes{sizeof rts} + enclosed + std::ssize(offer), fill)) {
        return false;
    }
    if (pushes) {
        shm_.push(send);
    } else if (!offer.empty()) {
        channel_.bulk_sender().on_offer_sent(send.offer);
    }
    shm_.on_rts_sent(send, uses_cells);
    send.peer->credit.charge_rts(enclosed + std::ssize(offer));
    send.stage = Transfer::Stage::rts_sent;
    return true;
}

bool Rendezvous::try_send_device_rts(Transfer& send, const protocol::Rts& rts)
{
    const std::optional<protocol::SharedBuffer> shared = device_.share(send);
    const channel::Packet enclosed = shared ? channel::as_packet(*shared) : device_.offer(send);
    const auto fill = [&](std::byte* room) {
        std::memcpy(room, &rts, sizeof rts);
        std::copy(enclosed.begin(), enclosed.end(), room + sizeof rts);
    };
    if (!channel_.try_send(*send.peer, protocol::rts, Bytes{sizeof rts} + std::ssize(enclosed), fill)) {
        return false;
    }
    send.peer->credit.charge_rts(std::ssize(enclosed));
    send.stage = Transfer::Stage::rts_sent;
    return true;
}

void Rendezvous::send_rts(Transfer& send, channel::Kind kind)
{
    const protocol::Rts rts = rts_for(send);
    const channel::Packet offer = offer_for(send, /*may_send_ahead=*/false);
    std::array<std::byte, sizeof rts + sizeof(channel::Offer)> packet = {};
    std::memcpy(packet.data(), &rts, sizeof rts);
    std::copy(offer.begin(), offer.end(), packet.begin() + sizeof rts);
    send.stage = Transfer::Stage::rts_sent;
    channel_.send(*send.peer, kind, channel::Packet(packet).first(sizeof rts + offer.size()));
}

void Rendezvous::on_cts(Peer& from, const protocol::Cts& cts)
{
    Transfer& send = requests_.find(cts.sender_id, from);
    const bool is_inside =
        cts.offset >= 0 && cts.offset < cts.accepted_size && cts.accepted_size <= send.buffer.size;
    if (!is_inside || send.is_queued() || send.stage == Transfer::Stage::sending_packets) {
        fail("a peer asked for bytes that were not offered");
    }
    send.stage = Transfer::Stage::sending_packets;
    send.remote_id = cts.receiver_id;
    send.accepted_size = cts.accepted_size;
    send.moved_size = cts.offset;
    if (send.offer != channel::OfferId::none) {
        channel_.bulk_sender().close(send.offer); // `on_bulk_done` carries on
    } else {
        channel_.queue_data(from, send);
    }
}

channel::SendResult Rendezvous::send_data(Transfer& send)
{
    Peer& to = *send.peer;
    const protocol::Data header = {send.remote_id};
    const Bytes most = data_per_packet<protocol::Data>(to);
    while (send.moved_size < send.accepted_size) {
        const Bytes size = std::min(most, send.accepted_size - send.moved_size);
        const auto fill = [&](std::byte* room) {
            std::memcpy(room, &header, sizeof header);
            datatype::pack(send.buffer, send.moved_size, room + sizeof header, size);
        };
        if (!channel_.try_send(to, protocol::data, Bytes{sizeof header} + size, fill)) {
            return channel::SendResult::retry;
        }
        send.moved_size += size;
    }
    requests_.complete(send);
    return channel::SendResult::done;
}

void Rendezvous::complete(Transfer& transfer)
{
    device_.release(transfer);
    if (transfer.offer != channel::OfferId::none) {
        channel_.bulk_sender().close(transfer.offer);
    } else {
        requests_.complete(transfer);
    }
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
    complete(send);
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
    const channel::Packet enclosed = packet.subspan(sizeof rts);
    message.has_data = std::ssize(enclosed) == rts.size;
    message.is_sent_ahead = !message.has_data && !enclosed.empty() && !from.is_local() &&
                            channel::trimmed_payload_as<channel::Offer>(enclosed).ahead_size != 0;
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

    begin_receiving(receive, message);
    const bool is_plain = receive.buffer.is_plain();
    if (receive.accepted_size == 0) {
        discard(message, data);
        complete_with_fin(receive);
    } else if (DeviceRendezvous::suits(receive, message)) [[unlikely]] {
        device_.or_end_job([&] { device_.accept(receive, data); });
    } else if (arrival == Arrival::pushed) {
        shm_.expect_push(receive);
    } else if (from.is_local() && message.address != 0 && is_plain && shm_.is_cma_enabled()) {
        shm_.start_cma(receive, arrival);
    } else if (!from.is_local() && !data.empty()) {
        requests_.assign_id(receive); // so that `check_buffers` finds it
        const auto memory = is_plain ? std::optional(receive.buffer.address) : std::nullopt;
        channel_.bulk_receiver().start(from, data, receive.accepted_size, memory, &receive);
    } else {
        send_cts(receive);
    }
}

void Rendezvous::discard(const UnexpectedMessage& message, channel::Packet enclosed)
{
    if (message.is_sent_ahead) {
        channel_.bulk_receiver().discard(*message.peer, enclosed);
    }
}

void Rendezvous::send_cts(Transfer& receive)
{
    requests_.assign_id(receive);
    const protocol::Cts cts = {receive.remote_id, receive.request_id, receive.moved_size,
                               receive.accepted_size};
    channel_.send(*receive.peer, protocol::cts, channel::as_packet(cts));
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
    transfer.offer = {};
    if (transfer.stage == Transfer::Stage::sending_packets) {
        channel_.queue_data(*transfer.peer, transfer);
    } else if (transfer.stage == Transfer::Stage::receiving && size < transfer.accepted_size) {
        transfer.moved_size = size;
        send_cts(transfer);
    } else {
        requests_.complete(transfer);
    }
}

} // namespace moor::engine
