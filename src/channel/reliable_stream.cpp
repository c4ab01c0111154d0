// The channel across a network: sequence numbers, the window, acknowledgements and reordering.
#include "channel/failover.hpp"

namespace moor::channel {
namespace {

// A packet takes one unit, and one more for each KiB. The window bounds what a peer can have in the
// provider's queues, and in our buffer of early packets.
constexpr std::uint32_t window = 512;

std::uint32_t units_of(Bytes payload)
{
    return 1 + payload / KiB;
}

} // namespace

void Channel::on_link_fault(std::size_t rail, const std::exception& fault)
{
    if (!failover_) {
        client_.on_fault(fault);
        throw; // the caller is handling it
    }
    failover_->break_off(rail, fault);
}

std::byte* Channel::draft_remote(Peer& to, Bytes size)
{
    const Conversation& conversation = to.conversation;
    if (conversation.sent - conversation.delivered + units_of(size) > window || conversation.is_held ||
        (failover_ && !failover_->admits(to))) {
        return nullptr;
    }
    std::byte* room = rails_[conversation.route.rail]->reserve();
    return room != nullptr ? room + sizeof(WireHeader) : nullptr;
}

bool Channel::send_remote(Peer& to, Kind kind, Bytes size, std::byte* room)
{
    if (to.parting.is_gone && kind < Kind::farewell) [[unlikely]] {
        return true;
    }
    Conversation& conversation = to.conversation;
    if (!transmit(to, kind, conversation.sent, size, room)) {
        return false;
    }
    conversation.sent += units_of(size);
    to.parting.note_sent(kind);
    if (conversation.is_kept) { // only now, while the packet is on its way
        failover_->keep(conversation, Packet(room - sizeof(WireHeader), room + size));
    }
    return true;
}

bool Channel::welcomes_long_packet(const Peer& to) const
{
    const std::unique_ptr<link::Link>& link = rails_[to.conversation.route.rail];
    return link && !link->is_low_on_buffers();
}

bool Channel::try_send_gathered(Peer& to, Kind kind, Packet head, Packet body, void* owner)
{
    const Bytes size = std::ssize(head) + std::ssize(body);
    std::byte* room = draft_remote(to, size);
    if (room == nullptr) {
        return false;
    }
    std::copy(head.begin(), head.end(), room);
    write_header(to, kind, to.conversation.sent, room);
    Piece* piece = pieces_.create(Piece{.peer = &to, .owner = owner, .is_packet = true});
    if (!is_accepted(to.conversation.route.rail, [&](link::Link& link) {
            return link.send_gathered(to.id, Bytes{sizeof(WireHeader)} + std::ssize(head), body, piece);
        })) {
        pieces_.destroy(piece);
        return false;
    }
    note_transmitted(to, size);
    to.conversation.sent += units_of(size);
    to.parting.note_sent(kind);
    return true;
}

void Channel::write_header(const Peer& to, Kind kind, std::uint32_t sequence, std::byte* room) const
{
    const Conversation& conversation = to.conversation;
    const WireHeader header = {
        roster_.own_job().token, rank_, sequence,     conversation.received,
        conversation.epoch,      kind,  wire_version,
    };
    std::memcpy(room - sizeof header, &header, sizeof header);
}

void Channel::note_transmitted(Peer& to, Bytes size)
{
    to.conversation.reported = to.conversation.received;
    to.conversation.owes_receipt = false;
    traffic_.network_packets++;
    traffic_.rail_bytes[to.conversation.route.rail] += size;
}

bool Channel::transmit(Peer& to, Kind kind, std::uint32_t sequence, Bytes size, std::byte* room)
{
    write_header(to, kind, sequence, room);
    const Bytes length = size + Bytes{sizeof(WireHeader)};
    if (!is_accepted(to.conversation.route.rail, [&](link::Link& link) {
            return kind == Kind::probe ? link.send_probe(to.id, length) : link.send(to.id, length);
        })) {
        return false;
    }
    note_transmitted(to, size);
    return true;
}

// Without regard to the window: two full ones would wait for each other's receipts.
bool Channel::transmit_copy(Peer& to, Kind kind, std::uint32_t sequence, Packet payload)
{
    std::byte* room =
        failover_ && failover_->is_halted() ? nullptr : rails_[to.conversation.route.rail]->reserve();
    if (room == nullptr) {
        return false;
    }
    room += sizeof(WireHeader);
    std::copy(payload.begin(), payload.end(), room);
    return transmit(to, kind, sequence, std::ssize(payload), room);
}

void Channel::pay_dues(Peer& to)
{
    Conversation& conversation = to.conversation;
    const Packet count = std::as_bytes(std::span(&conversation.pieces.received, 1));
    if (conversation.owes_answer && transmit_copy(to, Kind::answer, conversation.sent, count)) {
        conversation.owes_answer = false;
    }
    if (conversation.owes_probe && transmit_copy(to, Kind::probe, conversation.sent, {})) {
        conversation.owes_probe = false;
    }
    if (conversation.owes_receipt) {
        transmit_copy(to, Kind::acknowledgement, conversation.sent, {});
    }
}

bool Channel::poll_rails()
{
    return failover_ ? failover_->poll() : rails_.front()->poll(*this);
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
    if (from.is_local() || header.generation != conversation.epoch) {
        return;
    }

    // These comparisons are modulo 2^32, so an old number looks far ahead.
    if (header.acknowledged - conversation.delivered <= conversation.sent - conversation.delivered) {
        conversation.delivered = header.acknowledged;
    }
    if (conversation.is_kept) {
        failover_->hear(from, header.kind);
    } else if (conversation.is_held && header.kind != Kind::probe) { // see Channel::meet
        conversation.is_held = false;
    }
    if (!is_sequenced(header.kind)) {
        // A process that has parted may have exited, and a provider would refuse an answer to it for ever.
        const bool has_parted = is_foreign(from.id) && conversation.received != 0 &&
                                !from.parting.has_heard && !from.parting.has_told &&
                                from.parting.unanswered == 0 && header.sequence == conversation.reported;
        if (!has_parted || header.kind != Kind::probe) {
            on_signal(from, header.kind, packet.subspan(sizeof header));
        }
        return;
    }
    const std::uint32_t ahead = header.sequence - conversation.received;
    if (ahead >= window) {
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
    if (kind < Kind::farewell) [[likely]] {
        from.parting.has_heard = true;
        from.parting.is_gone = false;
        client_.on_packet(from, kind, payload);
    } else if (kind == Kind::farewell) {
        on_farewell(from, payload);
    } else if (kind == Kind::grant && conversation.is_kept) {
        failover_->stripes().on_grant(from, payload);
    } else if (kind == Kind::landed && conversation.is_kept) {
        failover_->stripes().on_landed(from, payload);
    }
}

void Channel::on_signal(Peer& from, Kind kind, Packet payload)
{
    Conversation& conversation = from.conversation;
    if (kind == Kind::probe) {
        conversation.owes_answer = true;
        attend(from);
    } else if (kind == Kind::answer) {
        if (const auto count = payload_as<std::uint32_t>(payload);
            precedes(conversation.pieces.landed, count)) {
            conversation.pieces.landed = count;
        }
        conversation.stall.unanswered = 0;
        conversation.stall.was_answered = true;
    }
}

bool Channel::receive_bulk(Peer& from, link::BulkTag cookie, std::span<std::byte> into, void* owner)
{
    return from.conversation.is_kept ? failover_->stripes().receive(from, cookie, into, owner)
                                     : start_piece({&from, true, owner}, cookie, into);
}

bool Channel::send_bulk(Peer& to, link::BulkTag cookie, std::span<const std::byte> from, void* owner)
{
    if (to.conversation.is_kept) {
        failover_->stripes().send(to, cookie, from, owner);
        return true;
    }
    return start_piece({&to, false, owner}, cookie, {const_cast<std::byte*>(from.data()), from.size()});
}

bool Channel::start_piece(const Piece& model, link::BulkTag cookie, std::span<std::byte> memory)
{
    Piece* piece = pieces_.create(model);
    if (!post(*piece, 0, cookie, memory)) {
        pieces_.destroy(piece);
        return false;
    }
    count_bulk(*model.peer, 1);
    return true;
}

bool Channel::post(Piece& piece, std::size_t rail, link::BulkTag tag, std::span<std::byte> memory)
{
    if (failover_ && failover_->is_halted()) {
        return false;
    }
    if (piece.is_inbound) {
        return is_accepted(
            rail, [&](link::Link& link) { return link.receive_bulk(piece.peer->id, tag, memory, &piece); });
    }
    if (!is_accepted(rail,
                     [&](link::Link& link) { return link.send_bulk(piece.peer->id, tag, memory, &piece); })) {
        return false;
    }
    traffic_.network_packets++;
    traffic_.rail_bytes[rail] += memory.size();
    return true;
}

void Channel::on_bulk_done(void* owner, Bytes size)
{
    auto* piece = static_cast<Piece*>(owner);
    if (piece->is_access) {
        end_access(*piece, size);
        return;
    }
    if (piece->is_packet) {
        client_.on_bulk_done(piece->owner, size);
        pieces_.destroy(piece);
        return;
    }
    Conversation& conversation = piece->peer->conversation;
    (piece->is_inbound ? conversation.pieces.received : conversation.pieces.sent)++;
    if (conversation.is_kept) {
        failover_->stripes().on_done(*piece);
        return;
    }
    count_bulk(*piece->peer, -1);
    client_.on_bulk_done(piece->owner, size);
    pieces_.destroy(piece);
}

void Channel::count_bulk(Peer& peer, int change)
{
    peer.conversation.bulks += change;
    bulk_in_flight_ += change;
}

} // namespace moor::channel
