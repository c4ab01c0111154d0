#include "engine/long_eager.hpp"

#include "engine/eager.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace moor::engine {

// Without a receive ring, the provider would add copies of its own. And a receiver grants few rings, so a
// message from each of thousands of ranks cannot fill its memory before it has paused them.
//
// Noncontiguous data is copied in any case, so a rendezvous would only add a round trip. Contiguous data can
// be read with no copy, which is better among other messages, where the round trips overlap. Device memory
// would cost a wait for the device in each packet.
bool LongEager::suits(const Transfer& send) const
{
    const Peer& to = *send.peer;
    const Bytes size = send.buffer.size;
    if (!to.stream.has_remote_ring() || size > protocol::max_long_eager || to.credit.is_paused() ||
        send.stage != Transfer::Stage::queued || send.offer != channel::OfferId::none ||
        datatype::has_device_memory(send.buffer)) {
        return false;
    }
    const auto packets = static_cast<int>((size - 1) / data_per_packet<protocol::EagerFirst>(to) + 1);
    return (!send.buffer.is_plain() || channel_.is_sending_idle()) &&
           channel_.has_room_for_burst(to, packets, size + packets * Bytes{sizeof(protocol::EagerFirst)});
}

bool LongEager::try_send(Transfer& send)
{
    Peer& to = *send.peer;
    const protocol::EagerFirst first = {send.envelope, send.buffer.size};
    const Bytes size = std::min(data_per_packet<protocol::EagerFirst>(to), send.buffer.size);
    const auto fill = [&](std::byte* room) {
        std::memcpy(room, &first, sizeof first);
        datatype::pack(send.buffer, 0, room + sizeof first, size);
    };
    if (!channel_.try_send_remote(to, protocol::eager_first, Bytes{sizeof first} + size, fill)) {
        return false;
    }
    to.credit.charge_eager(send.buffer.size);
    send.stage = Transfer::Stage::sending_packets;
    send.remote_id = protocol::continues_eager;
    send.accepted_size = send.buffer.size;
    send.moved_size = size;
    return rendezvous_.send_data(send) == channel::SendResult::done;
}

bool LongEager::on_first(Peer& from, channel::Packet packet)
{
    const auto first = channel::payload_as<protocol::EagerFirst>(packet);
    LongEagerArrival& arrival = from.long_eager;
    if (first.size <= 0 || first.size > protocol::max_long_eager || arrival.missing != 0) {
        fail("a peer began a message of {} bytes out of turn", first.size);
    }
    arrival.missing = first.size;

    UnexpectedMessage header;
    header.envelope = first.envelope;
    header.peer = &from;
    header.size = first.size;
    header.has_data = true;
    if (Transfer* receive = arrival.receive = matcher_.take_receive(first.envelope)) {
        begin_receiving(*receive, header);
        requests_.assign_id(*receive); // so that finalizing waits for it
    } else {
        arrival.message = flow_receiver_.allocate(header);
    }
    return on_data(from, packet.subspan(sizeof first));
}

bool LongEager::on_data(Peer& from, channel::Packet data)
{
    LongEagerArrival& arrival = from.long_eager;
    if (data.empty() || std::ssize(data) > arrival.missing) {
        fail("a peer sent bytes beyond the end of its message");
    }
    if (Transfer* receive = arrival.receive) {
        const Bytes size = std::min(std::ssize(data), receive->accepted_size - receive->moved_size);
        datatype::unpack(receive->buffer, receive->moved_size, data.data(), size);
        receive->moved_size += size;
    } else {
        std::ranges::copy(data, arrival.message->storage() + arrival.message->size - arrival.missing);
    }
    if ((arrival.missing -= std::ssize(data)) != 0) {
        return false;
    }

    if (arrival.receive != nullptr) {
        requests_.complete(*std::exchange(arrival.receive, nullptr));
        return true;
    }
    OwnedMessage message = std::move(arrival.message);
    Transfer* receive = matcher_.take_receive(message->envelope);
    if (receive != nullptr) {
        deliver_eager(requests_, *receive, message->envelope, message->enclosed());
    } else {
        flow_receiver_.store(std::move(message));
    }
    return receive != nullptr;
}

} // namespace moor::engine
