#include "channel/channel.hpp"

#include "util/copy.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

// Negative if the rank is not among them.
int local_rank_among(const std::vector<Rank>& local_peers, Rank rank)
{
    const auto found = std::lower_bound(local_peers.begin(), local_peers.end(), rank);
    return found != local_peers.end() && *found == rank ? static_cast<int>(found - local_peers.begin()) : -1;
}

} // namespace

Channel::Channel(Setup setup, Client& client)
    : client_(client),
      rank_(setup.rank),
      peers_(setup.job, client),
      local_peers_(std::move(setup.local_peers)),
      endpoint_(std::move(setup.memory), static_cast<int>(local_peers_.size()),
                local_rank_among(local_peers_, rank_)),
      segments_(peers_),
      rails_(client),
      stream_(rank_, setup.replay_limit, client, peers_, rails_, backlog_, traffic_),
      bulk_sender_(rank_, client, peers_, rails_, bulk_, traffic_),
      bulk_receiver_(setup.job.token, client, rails_, stream_, bulk_),
      rma_(setup.min_rma_support, client, peers_, rails_, bulk_, traffic_),
      monitor_(rank_, {client, *this, peers_, rails_, stream_, bulk_sender_, bulk_receiver_, rma_,
                       [this](PeerId id) -> Peer& { return peer(id); }, [this] { return poll_links(); }})
{
    if (setup.first_rail) {
        start_network(std::move(setup.first_rail), std::move(setup.routes));
    }
}

void Channel::start_network(std::unique_ptr<link::Link> first_rail, std::unique_ptr<Routes> routes)
{
    rails_.start(std::move(first_rail), std::move(routes));
    monitor_.start();
}

Channel::~Channel()
{
    rails_.close_links(); // before the contexts of their operations are freed
}

std::span<const std::uint16_t> Channel::cpus_of(PeerId id) const
{
    const int local_rank = local_rank_among(local_peers_, static_cast<Rank>(id));
    return local_rank >= 0 ? endpoint_.cpus_of(local_rank) : std::span<const std::uint16_t>();
}

bool Channel::shares_memory_with(PeerId id) const
{
    const Peer* known = peers_.find(id);
    return known != nullptr ? known->is_local() : local_rank_among(local_peers_, static_cast<Rank>(id)) >= 0;
}

[[gnu::noinline]] Peer& Channel::add_peer(PeerId id)
{
    Peer& peer = peers_.add(id);
    if (const int local_rank = local_rank_among(local_peers_, static_cast<Rank>(id)); local_rank >= 0) {
        peer.shm = ShmPeer(endpoint_, local_rank, endpoint_.pair_slot_to(local_rank));
        peer.max_copied = peer.max_packet = endpoint_.max_packet();
    } else {
        peer.max_packet = rails_.max_packet() - Bytes{sizeof(WireHeader)};
        peer.max_copied = std::min(peer.max_packet, rails_.max_copied());
        monitor_.add(peer);
    }
    return peer;
}

bool Channel::try_send_copy(Peer& to, Kind kind, Packet packet)
{
    const Bytes size = std::ssize(packet);
    return try_send(to, kind, size, [&](std::byte* room) { copy_bytes(room, packet.data(), size); });
}

void Channel::send(Peer& to, Kind kind, Packet packet)
{
    if (!to.backlog.empty() || !try_send_copy(to, kind, packet)) {
        backlog_.push_copy(to, kind, packet);
    }
}

void Channel::send_urgent(Peer& to, Kind kind, Packet packet)
{
    if (!try_send_copy(to, kind, packet)) {
        backlog_.push_copy_front(to, kind, packet);
    }
}

bool Channel::flush_backlog()
{
    const Traffic before = traffic_;
    for (Peer* peer = backlog_.first_pending(); peer != nullptr;) {
        stream_.advance_handshake(*peer);
        const bool is_flushed = Backlog::flush(
            peer->backlog, [&](Kind kind, Packet packet) { return try_send_copy(*peer, kind, packet); },
            [&](PendingSend& item) { return client_.send_pending(*peer, item); });
        if (peer->stream.has_control_due()) {
            stream_.send_due_control(*peer);
        }
        Peer* next = backlog_.next_pending(*peer);
        if (is_flushed && !peer->stream.has_control_due()) {
            Backlog::unmark_pending(*peer);
        }
        peer = next;
    }
    return traffic_.shm_packets != before.shm_packets || traffic_.network_packets != before.network_packets;
}

bool Channel::try_cma_read(Peer& from, std::uint64_t address, std::span<std::byte> into)
{
    if (!from.shm.cma_read(address, into)) {
        return false;
    }
    traffic_.shm_bytes += into.size();
    return true;
}

bool Channel::try_cma_write(Peer& to, std::uint64_t address, std::span<const std::byte> from)
{
    if (!to.shm.cma_write(address, from)) {
        return false;
    }
    traffic_.shm_bytes += from.size();
    return true;
}

bool Channel::reaches_device_memory(const Peer& peer) const
{
    const link::Link* link = peer.is_local() ? nullptr : rails_[peer.stream.route().rail];
    return link != nullptr && link->reaches_device_memory();
}

void Channel::revoke_cma()
{
    endpoint_.revoke_cma();
    segments_.revoke_cma();
}

bool Channel::poll_rails()
{
    const bool any = rails_.is_plain() ? rails_.poll(0, *this) : poll_and_check();
    return bulk_receiver_.retry_blocked() || any;
}

[[gnu::noinline]] bool Channel::poll_and_check()
{
    const bool any = poll_links();
    return (rails_.take_check_request() && monitor_.check(client_.now())) || any;
}

std::uint32_t Channel::polled_rails() const
{
    return bulk_.has_in_flight() || bulk_sender_.has_offers() ? ~std::uint32_t{0} : rails_.packet_rails();
}

bool Channel::poll_links()
{
    bool any = false;
    const std::uint32_t polled = polled_rails();
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if ((polled >> rail & 1) != 0 && rails_[rail] != nullptr) {
            any |= rails_.poll(rail, *this);
        }
    }
    return any;
}

WaitDescriptors Channel::arm_links()
{
    return rails_.arm_links(polled_rails());
}

[[gnu::flatten]] void Channel::on_packet(Packet packet)
{
    rails_.as_listener([&] { receive(packet); });
}

inline void Channel::receive(Packet packet)
{
    if (packet.size() < sizeof(WireHeader)) {
        return;
    }
    const WireHeader header = header_of(packet);
    const std::optional<PeerId> sender = jobs().find_sender(header.token, header.source);
    if (!sender) {
        return; // from an unknown process, or for an earlier job that had this port
    }
    if (header.version != wire_version) {
        fail("rank {} speaks version {} of Moor's protocol, and rank {} version {}\n"
             "  try: use the same release of libmpi on all nodes",
             header.source, header.version, rank_, wire_version);
    }
    Peer& from = peer(*sender);
    if (from.is_local()) {
        return;
    }
    if (stream_.on_packet(from, header, packet) == ReliableStream::Arrival::in_order) {
        deliver(from, packet);
        if (from.stream.has_early_packets()) [[unlikely]] {
            deliver_early_packets(from);
        }
    }
}

[[gnu::noinline]] void Channel::deliver_early_packets(Peer& from)
{
    while (const auto next = ReliableStream::take_next_early(from)) {
        deliver(from, next.mapped());
    }
}

void Channel::deliver(Peer& from, Packet packet)
{
    const Kind kind = header_of(packet).kind;
    const Packet payload = packet.subspan(sizeof(WireHeader));
    stream_.accept(from, std::ssize(payload));
    if (!is_client_kind(kind)) [[unlikely]] {
        deliver_own(from, kind, payload);
        return;
    }
    from.disconnect.on_client_packet();
    if (client_.on_network_packet(from, kind, payload) == PollAction::stop) {
        stop_poll();
    }
}

[[gnu::noinline]] void Channel::deliver_own(Peer& from, Kind kind, Packet payload)
{
    if (kind == Kind::ack_request) {
        stream_.schedule_ack(from);
    } else if (kind == Kind::disconnect) {
        on_disconnect(from, payload);
    } else if (kind == Kind::stripe_request) {
        bulk_sender_.on_request(from, payload);
    } else if (kind == Kind::bulk_fin) {
        bulk_sender_.on_fin(from, payload);
    }
}

void Channel::on_bulk_done(void* context, Bytes size)
{
    rails_.as_listener([&] { complete(*static_cast<LinkOp*>(context), size); });
}

void Channel::complete(LinkOp& op, Bytes size)
{
    if (op.is_rma()) {
        rma_.complete(op, size);
    } else if (op.type == LinkOp::Type::bulk_send) {
        bulk_sender_.on_stripe_done(op);
    } else {
        bulk_receiver_.on_stripe_done(op);
    }
}

// The stream is suspended at once, so that nothing that follows from the failure can take the old route.
void Channel::on_bulk_failed(void* context)
{
    auto& op = *static_cast<LinkOp*>(context);
    Peer& peer = *op.peer;
    rails_.as_listener([&] {
        if (!peer.stream.is_suspended()) {
            client_.check_buffers();
            if (rails_.routes() == nullptr) {
                return; // the link's exception ends the job
            }
            rails_.add_fault(
                {RailSet::Fault::Type::failed_transfer, std::uint8_t(rails_.polled_rail()), peer.id, {}});
            if (!peer.is_local()) {
                stream_.suspend(peer);
            }
        }
        if (op.is_rma()) {
            rma_.abort(op);
        } else if (op.type == LinkOp::Type::bulk_send) {
            bulk_sender_.on_stripe_done(op);
        } else {
            bulk_receiver_.on_stripe_failed(op);
        }
    });
}

} // namespace moor::channel
