// The channel across a network: sequence numbers, the window, acknowledgements and reordering.
#include "channel/channel.hpp"

#include "base/error.hpp"

#include <cstring>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

// A packet takes one unit, and one more for each KiB. The window bounds what a peer can have in the
// provider's queues, and in our buffer of early packets.
constexpr std::uint32_t window = 512;

constexpr Duration first_doubt = 1s;
constexpr Duration later_doubts = 10s;

std::uint32_t units_of(Bytes payload)
{
    return 1 + payload / KiB;
}

WireHeader header_of(Packet packet)
{
    WireHeader header = {};
    std::memcpy(&header, packet.data(), sizeof header);
    return header;
}

template <class Call>
bool accepted_by_link(Client& client, Call call)
{
    try {
        return call();
    } catch (const std::exception& fault) {
        client.on_fault(fault);
        throw;
    }
}

} // namespace

std::byte* Channel::draft_remote(Peer& to, Bytes size)
{
    const Conversation& conversation = to.conversation;
    if (conversation.sent - conversation.delivered + units_of(size) > window) {
        return nullptr;
    }
    std::byte* room = rail_of(to).draft();
    return room != nullptr ? room + sizeof(WireHeader) : nullptr;
}

bool Channel::send_remote(Peer& to, Kind kind, Bytes size, std::byte* room)
{
    if (to.parting.is_gone && kind < Kind::farewell) [[unlikely]] {
        return true;
    }
    Conversation& conversation = to.conversation;
    const WireHeader header = {
        roster_.own_job().token, rank_, conversation.sent, conversation.received,
        conversation.epoch,      kind,  wire_version,
    };
    std::memcpy(room - sizeof header, &header, sizeof header);
    if (!accepted_by_link(client_, [&] { return rail_of(to).send(to.id, size + Bytes{sizeof header}); })) {
        return false;
    }
    if (kind != Kind::acknowledgement) {
        conversation.sent += units_of(size);
    }
    to.parting.note_sent(kind);
    conversation.reported = conversation.received;
    conversation.owes_receipt = false;
    traffic_.network_packets++;
    traffic_.network_bytes += size;
    return true;
}

// A receipt needs no room in the window, or two full windows would wait for each other.
void Channel::send_receipt(Peer& to)
{
    if (std::byte* room = rail_of(to).draft()) {
        send_remote(to, Kind::acknowledgement, 0, room + sizeof(WireHeader));
    }
}

bool Channel::poll_rails()
{
    bool any = false;
    for (const auto& rail : rails_) {
        any |= rail->poll(*this);
    }
    return any;
}

void Channel::on_packet(Packet packet)
{
    if (packet.size() < sizeof(WireHeader)) {
        return;
    }
    const WireHeader header = header_of(packet);
    const std::optional<PeerId> sender = roster_.find_sender(header.token, header.source);
    if (!sender) {
        return; // a stranger, or an earlier job that had this port
    }
    if (header.version != wire_version) {
        fail("rank {} speaks version {} of Moor's protocol, and rank {} version {}\n"
             "  try: use the same release of libmpi on all nodes",
             header.source, header.version, rank_, wire_version);
    }
    Peer& from = peer(*sender);
    Conversation& conversation = from.conversation;
    if (from.is_local() || header.epoch != conversation.epoch) {
        return;
    }

    // These comparisons are modulo 2^32, so an old number looks far ahead.
    if (header.acknowledged - conversation.delivered <= conversation.sent - conversation.delivered) {
        conversation.delivered = header.acknowledged;
    }
    const std::uint32_t ahead = header.sequence - conversation.received;
    if (header.kind == Kind::acknowledgement || ahead >= window) {
        return;
    }
    if (ahead != 0) {
        conversation.early.try_emplace(header.sequence, packet.begin(), packet.end());
        return;
    }

    deliver(from, packet);
    while (!conversation.early.empty()) {
        const auto next = conversation.early.extract(conversation.received);
        if (!next) {
            break;
        }
        deliver(from, next.mapped());
    }
}

void Channel::deliver(Peer& from, Packet packet)
{
    const Kind kind = header_of(packet).kind;
    const Packet payload = packet.subspan(sizeof(WireHeader));
    Conversation& conversation = from.conversation;
    conversation.received += units_of(std::ssize(payload));
    if (kind == Kind::receipt_request || conversation.received - conversation.reported >= window / 2) {
        conversation.owes_receipt = true;
        attend(from);
    }
    if (kind == Kind::farewell) {
        on_farewell(from, payload);
    } else if (kind != Kind::receipt_request) {
        from.parting.has_heard = true;
        from.parting.is_gone = false;
        client_.on_packet(from, kind, payload);
    }
}

bool Channel::receive_bulk(Peer& from, link::Cookie cookie, std::span<std::byte> into, void* owner)
{
    const bool is_posted =
        accepted_by_link(client_, [&] { return rail_of(from).receive_bulk(cookie, into, owner); });
    bulk_in_flight_ += is_posted ? 1 : 0;
    return is_posted;
}

bool Channel::send_bulk(Peer& to, link::Cookie cookie, std::span<const std::byte> from, void* owner)
{
    if (!accepted_by_link(client_, [&] { return rail_of(to).send_bulk(to.id, cookie, from, owner); })) {
        return false;
    }
    bulk_in_flight_++;
    traffic_.network_packets++;
    traffic_.network_bytes += from.size();
    return true;
}

void Channel::on_bulk_done(void* owner, Bytes size)
{
    bulk_in_flight_--;
    client_.on_bulk_done(owner, size);
}

void Channel::request_receipt(Peer& to)
{
    Conversation& conversation = to.conversation;
    if (conversation.receipt_requested_at != conversation.sent &&
        try_send(to, Kind::receipt_request, 0, [](std::byte*) {})) {
        conversation.receipt_requested_at = conversation.sent;
    }
}

bool Channel::settle()
{
    bool is_settled = waiting_.empty() && bulk_in_flight_ == 0;
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id) && peer.conversation.delivered != peer.conversation.sent) {
            request_receipt(peer);
            is_settled = false;
        }
    }
    return is_settled;
}

std::vector<PeerId> Channel::review(Instant now)
{
    std::vector<PeerId> doubted;
    for (Peer& peer : peers_) {
        Conversation& conversation = peer.conversation;
        const bool has_parted = is_foreign(peer.id) && !peer.parting.has_told; // and may have exited
        const bool is_owed = conversation.delivered != conversation.sent && !has_parted;
        if (peer.is_local() || !(is_owed || waiting_.holds(peer))) {
            conversation.doubt_at = {};
            continue;
        }
        if (conversation.doubt_at == Instant{} ||
            conversation.delivered != conversation.delivered_at_review) {
            conversation.delivered_at_review = conversation.delivered;
            conversation.doubt_at = now + first_doubt;
            continue;
        }
        if (is_owed) {
            request_receipt(peer);
        }
        if (now >= conversation.doubt_at) {
            conversation.doubt_at = now + later_doubts;
            doubted.push_back(peer.id);
        }
    }
    return doubted;
}

} // namespace moor::channel
