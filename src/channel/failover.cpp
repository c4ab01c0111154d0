#include "channel/failover.hpp"

#include "util/error.hpp"

namespace moor::channel {

Failover::Failover(Channel& channel, std::unique_ptr<Routes> routes, Bytes most_kept)
    : channel_(channel),
      routes_(std::move(routes)),
      announced_(routes_->announced_generation()),
      stripes_(channel, *this),
      most_kept_(most_kept),
      sweep_step_(most_kept / 4),
      sweep_at_(sweep_step_)
{
    channel_.max_packet_ = std::min(channel_.max_packet_, routes_->max_packet());
    channel_.rails_.resize(routes_->rail_count());
    open_links();
}

void Failover::meet(Peer& peer)
{
    Conversation& conversation = peer.conversation;
    if (channel_.is_foreign(peer.id)) {
        return;
    }
    conversation.is_kept = true;
    conversation.route = routes_->route_to(peer.id);
    conversation.epoch = static_cast<std::uint16_t>(epoch_);
    conversation.is_held = epoch_ != 0;
    conversation.greeting = Greeting::due;
}

void Failover::keep(Conversation& conversation, Packet packet)
{
    forget_delivered(conversation);
    conversation.kept.emplace_back(packet.begin(), packet.end());
    kept_bytes_ += std::ssize(packet);
}

void Failover::forget_delivered(Conversation& conversation)
{
    for (Conversation::Packets* packets : {&conversation.kept, &conversation.to_replay}) {
        while (!packets->empty() && precedes(header_of(packets->front()).sequence, conversation.delivered)) {
            kept_bytes_ -= std::ssize(packets->front());
            packets->pop_front();
        }
    }
}

void Failover::take_stock(Peer& peer)
{
    forget_delivered(peer.conversation);
    if (peer.conversation.is_held) {
        peer.conversation.greeting = Greeting::heard;
        channel_.attend(peer);
    }
}

// Receipts come unasked only after half a window, which many peers may never reach. Past the bound, a peer
// that owes nothing may still be sent one packet, so that busy peers cannot stop the traffic to others.
bool Failover::make_room(Peer& to)
{
    if (kept_bytes_ >= sweep_at_) {
        for (Peer& peer : channel_.peers_) {
            ask_for_receipt(peer);
        }
        sweep_at_ = kept_bytes_ + sweep_step_;
    }
    sweep_at_ = std::min(sweep_at_, kept_bytes_ + sweep_step_);
    if (kept_bytes_ >= most_kept_) {
        ask_for_receipt(to);
    }
    return kept_bytes_ < most_kept_ || to.conversation.kept.empty();
}

void Failover::ask_for_receipt(Peer& to)
{
    Conversation& conversation = to.conversation;
    forget_delivered(conversation);
    if (!conversation.kept.empty() && conversation.receipt_requested_at != conversation.sent) {
        conversation.receipt_requested_at = conversation.sent;
        channel_.probe(to);
    }
}

void Failover::resume(Peer& to)
{
    Conversation& conversation = to.conversation;
    if (conversation.greeting == Greeting::due) {
        conversation.greeting = Greeting::sent;
        channel_.probe(to);
    }
    if (conversation.greeting != Greeting::heard) {
        return;
    }
    while (!conversation.to_replay.empty()) {
        const Packet packet = conversation.to_replay.front();
        const WireHeader header = header_of(packet);
        if (!channel_.transmit_copy(to, header.kind, header.sequence, packet.subspan(sizeof header))) {
            return;
        }
        conversation.kept.splice(conversation.kept.end(), conversation.to_replay,
                                 conversation.to_replay.begin());
    }
    conversation.is_held = false;
}

bool Failover::poll()
{
    if (is_halted()) [[unlikely]] {
        return renew();
    }
    bool any = stripes_.post_waiting();
    const std::uint32_t rails = channel_.has_bulk_in_flight() ? ~std::uint32_t{0} : packet_rails_;
    for (std::size_t rail = 0; rail < channel_.rails_.size(); rail++) {
        if ((rails >> rail & 1) == 0 || !channel_.rails_[rail] || is_halted()) {
            continue;
        }
        try {
            any |= channel_.rails_[rail]->poll(*this);
        } catch (const std::exception& fault) {
            if (is_delivering_) {
                throw;
            }
            break_off(rail, fault);
        }
    }
    return any;
}

void Failover::on_packet(Packet packet)
{
    is_delivering_ = true;
    channel_.on_packet(packet);
    is_delivering_ = false;
}

void Failover::on_bulk_done(void* owner, Bytes size)
{
    is_delivering_ = true;
    channel_.on_bulk_done(owner, size);
    is_delivering_ = false;
}

void Failover::break_off(std::size_t rail, const std::exception& fault)
{
    channel_.client_.check_buffers();
    working_epoch_ = no_epoch;
    routes_->report_fault(rail, fault);
}

void Failover::mourn(const Peer& to)
{
    channel_.client_.check_buffers();
    working_epoch_ = no_epoch;
    routes_->report_loss(to.conversation.route.rail, to.id);
}

bool Failover::renew()
{
    const std::uint32_t latest = routes_->update_generation();
    if (latest == epoch_) {
        return false;
    }
    channel_.client_.check_buffers(); // the links' errors are about to be discarded
    epoch_ = working_epoch_ = latest;
    for (auto& link : channel_.rails_) {
        link.reset();
    }
    channel_.break_off_accesses();
    for (Peer& peer : channel_.peers_) {
        Conversation& conversation = peer.conversation;
        if (peer.is_local()) {
            continue;
        }
        if (!conversation.is_kept) {
            fail("the job changed rails just as it was connecting to another job");
        }
        meet(peer);
        forget_delivered(conversation);
        conversation.to_replay.splice(conversation.to_replay.begin(), conversation.kept);
        conversation.pieces = {};
        conversation.stall = {};
        if (!conversation.to_replay.empty()) {
            channel_.attend(peer);
        }
    }
    open_links();
    stripes_.restart();
    return true;
}

void Failover::open_links()
{
    packet_rails_ = 0;
    for (std::size_t rail = 0; rail < channel_.rails_.size(); rail++) {
        auto& link = channel_.rails_[rail];
        try {
            if (!link) {
                link = routes_->open(rail);
            }
            if (link && link->max_packet() < channel_.max_packet_) {
                fail("it takes packets of only {} bytes, and the job's have up to {}", link->max_packet(),
                     channel_.max_packet_);
            }
        } catch (const std::exception& fault) {
            break_off(rail, fault);
            return;
        }
        packet_rails_ |= routes_->carries_packets(rail) ? 1U << rail : 0;
    }
}

} // namespace moor::channel
