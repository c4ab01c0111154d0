// Peers, and the queues of what cannot be sent yet.
#include "channel/channel.hpp"

#include "channel/failover.hpp"
#include "util/copy.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

struct Copy : Outgoing {
    Kind kind = {};
    std::vector<std::byte> bytes;
};

Outgoing& new_copy(Kind kind, Packet packet)
{
    return *new Copy{{{}, true}, kind, {packet.begin(), packet.end()}};
}

int place_among(const std::vector<Rank>& neighbours, Rank rank)
{
    const auto found = std::lower_bound(neighbours.begin(), neighbours.end(), rank);
    return found != neighbours.end() && *found == rank ? static_cast<int>(found - neighbours.begin()) : -1;
}

Bytes table_size(std::uint32_t peers)
{
    return peers * Bytes{sizeof(void*)};
}

} // namespace

Channel::Channel(Setup setup, Client& client)
    : client_(client),
      rank_(setup.rank),
      least_reach_(setup.min_rma_support),
      neighbours_(std::move(setup.local_peers)),
      port_(std::move(setup.memory), static_cast<int>(neighbours_.size()), place_among(neighbours_, rank_)),
      table_(os::Mapping::anonymous(table_size(setup.job.size)))
{
    roster_.add(setup.job);
    for (auto& rail : setup.rails) {
        add_rail(std::move(rail));
    }
    if (setup.routes) {
        failover_ = std::make_unique<Failover>(*this, std::move(setup.routes), setup.replay_limit);
    }
}

Channel::~Channel()
{
    rails_.clear(); // before the routes that they came from
    for (Peer& peer : peers_) {
        while (Outgoing* item = peer.backlog.pop_front()) {
            if (item->is_copy) {
                delete static_cast<Copy*>(item);
            }
        }
    }
}

std::span<const std::uint16_t> Channel::cpus_of(PeerId id) const
{
    const int place = place_among(neighbours_, static_cast<Rank>(id));
    return place >= 0 ? port_.cpus_of(place) : std::span<const std::uint16_t>();
}

bool Channel::shares_memory_with(PeerId id) const
{
    const Peer* known = table()[static_cast<std::uint32_t>(id)];
    return known != nullptr ? known->is_local() : place_among(neighbours_, static_cast<Rank>(id)) >= 0;
}

void Channel::add_rail(std::unique_ptr<link::Link> rail)
{
    max_packet_ = rail->max_packet();
    max_copied_ = rail->max_copied();
    max_bulk_ = rail->max_bulk();
    rails_.push_back(std::move(rail));
}

PeerId Channel::add_job(const JobTable::Job& job)
{
    if (failover_) {
        failover_->routes().freeze();
    }
    table_.grow(table_size(roster_.size() + job.size));
    return roster_.add(job);
}

// When two processes connect to each other at once, libfabric's TCP provider may take the second request for
// a restart of the peer, and close the connection with data in it. It does so only once a former peer has
// exited. So among several jobs, packets are held until a probe has been there and back.
Peer& Channel::meet(PeerId id)
{
    if (failover_ && is_foreign(id) && !rails_.front()) {
        fail("other jobs are reached on the first rail alone, and this node has had to leave it");
    }
    Peer& peer = peers_.emplace_back();
    peer.id = id;
    peer.place = place_among(neighbours_, static_cast<Rank>(id));
    if (peer.place >= 0) {
        peer.port = &port_;
        peer.ring = port_.writer_to(peer.place);
        peer.hatch = port_.pair_slot_to(peer.place);
        peer.max_copied = peer.max_packet = port_.max_packet();
    } else {
        peer.max_packet = max_packet_ - Bytes{sizeof(WireHeader)};
        if (failover_) {
            failover_->meet(peer);
        }
        peer.max_copied = std::min(peer.max_packet, max_copied_);
        if (!peer.conversation.is_kept && roster_.size() > std::uint32_t(roster_.own_job().size)) {
            peer.conversation.is_held = true;
            peer.conversation.greeting = Greeting::due;
        }
    }
    table()[static_cast<std::uint32_t>(id)] = &peer;
    return peer;
}

bool Channel::try_send_bytes(Peer& to, Kind kind, Packet packet)
{
    const Bytes size = std::ssize(packet);
    return try_send_ahead(to, kind, size, [&](std::byte* room) { copy_bytes(room, packet.data(), size); });
}

void Channel::send(Peer& to, Kind kind, Packet packet)
{
    if (!to.backlog.empty() || !try_send_bytes(to, kind, packet)) {
        queue(to, new_copy(kind, packet));
    }
}

void Channel::send_ahead(Peer& to, Kind kind, Packet packet)
{
    if (!try_send_bytes(to, kind, packet)) {
        to.backlog.push_front(new_copy(kind, packet));
        attend(to);
    }
}

void Channel::queue(Peer& to, Outgoing& item)
{
    to.backlog.push_back(item);
    attend(to);
}

void Channel::queue_stream(Peer& to, Outgoing& item)
{
    to.streams.push_back(item);
    attend(to);
}

void Channel::attend(Peer& peer)
{
    if (!waiting_.holds(peer)) {
        waiting_.push_back(peer);
    }
}

bool Channel::flush()
{
    const Traffic before = traffic_;
    for (Peer* peer = waiting_.first(); peer != nullptr;) {
        Conversation& conversation = peer->conversation;
        if (conversation.is_held && conversation.is_kept) {
            failover_->resume(*peer);
        } else if (conversation.is_held && conversation.greeting == Greeting::due && !peer->backlog.empty()) {
            conversation.greeting = Greeting::sent;
            conversation.owes_probe = true;
        }
        const bool is_clear = flush_queue(*peer, peer->backlog) && flush_queue(*peer, peer->streams);
        if (conversation.has_dues()) {
            pay_dues(*peer);
        }
        Peer* next = waiting_.after(*peer);
        if (is_clear && !conversation.has_dues()) {
            waiting_.remove(*peer);
        }
        peer = next;
    }
    return traffic_.shm_packets != before.shm_packets || traffic_.network_packets != before.network_packets;
}

bool Channel::flush_queue(Peer& to, List<Outgoing, Outgoing>& queue)
{
    while (Outgoing* item = queue.pop_front()) {
        Copy* copy = item->is_copy ? static_cast<Copy*>(item) : nullptr;
        if (!(copy != nullptr ? try_send_bytes(to, copy->kind, copy->bytes) : client_.on_room(to, *item))) {
            queue.push_front(*item);
            return false;
        }
        delete copy;
    }
    return true;
}

void Channel::withdraw()
{
    for (Peer& peer : peers_) {
        peer.credit.allowance = 0;
    }
    port_.revoke_cma();
    for (const Annex& annex : annexes_) {
        annex.port->revoke_cma();
    }
}

void Channel::close_links()
{
    for (std::unique_ptr<link::Link>& rail : rails_) {
        rail.reset();
    }
}

bool Channel::write(Peer& to, std::uint64_t address, std::span<const std::byte> from)
{
    if (!to.port->cma_write(to.place, address, from)) {
        return false;
    }
    traffic_.shm_bytes += from.size();
    return true;
}

bool Channel::read(Peer& from, std::uint64_t address, std::span<std::byte> into)
{
    if (!from.port->cma_read(from.place, address, into)) {
        return false;
    }
    traffic_.shm_bytes += into.size();
    return true;
}

} // namespace moor::channel
