#include "channel/rma.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

namespace moor::channel {

link::Link* Rma::usable_link(const Peer& peer) const
{
    if (peer.is_local() || peer.stream.is_suspended() || peer.stream.is_handshaking()) {
        return nullptr;
    }
    return rails_[peer.stream.route().rail];
}

bool Rma::is_usable(const Peer& peer) const
{
    const link::Link* link = usable_link(peer);
    return link != nullptr && min_support_ && link->rma_support() >= *min_support_;
}

bool Rma::is_current(const Peer& peer, const RemoteKey& key)
{
    return key.generation == peer.stream.generation();
}

RemoteKey Rma::export_memory(Peer& to, const void* name, std::span<std::byte> memory)
{
    const auto start =
        is_usable(to) && !memory.empty() ? usable_link(to)->export_memory(name, memory) : std::nullopt;
    to.rma.exported_rails |= start ? 1U << to.stream.route().rail : 0;
    return {start.value_or(link::RemoteAddress()), to.stream.generation(), to.stream.route().rail,
            start.has_value()};
}

void Rma::revoke_memory(const void* name)
{
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (link::Link* link = rails_[rail]) {
            link->revoke_memory(name);
        }
    }
}

template <class Post>
bool Rma::try_post(const LinkOp& request, Post post)
{
    Peer& peer = *request.peer;
    LinkOp* op = ops_.create(request);
    if (!rails_.try_post(op->rail, [&](link::Link& link) { return post(link, op); })) {
        ops_.destroy(op);
        return false;
    }
    in_flight_.insert(op);
    bulk_.count_in_flight(peer, 1);
    traffic_.network_accesses++;
    return true;
}

bool Rma::try_start(Peer& peer, const RmaOp& request, void* owner)
{
    if (usable_link(peer) == nullptr) {
        return false;
    }
    // On a first route, each end has its own rail for packets. A route to another job has only one.
    const Route& route = peer.stream.route();
    const std::uint8_t rail = request.rail < max_rails && route.has(request.rail) ? request.rail : route.rail;
    const bool is_write = request.direction == link::RmaOp::Direction::write;
    if (!try_post({&peer, is_write ? LinkOp::Type::rma_write : LinkOp::Type::rma_read, owner,
                   std::ssize(request.memory), rail},
                  [&](link::Link& link, LinkOp* op) { return link.post_rma(peer.id, request, op); })) {
        return false;
    }
    traffic_.rail_bytes[rail] += is_write ? request.memory.size() : 0;
    return true;
}

link::Link* Rma::atomic_link() const
{
    return min_support_ && !has_stopped_atomics_ ? rails_[0] : nullptr;
}

bool Rma::has_atomic(link::AtomicKind kind) const
{
    return atomic_link() != nullptr && atomic_link()->has_atomic(kind);
}

std::optional<link::RemoteAddress> Rma::export_for_atomics(const void* name, std::span<std::byte> memory)
{
    return atomic_link() != nullptr ? atomic_link()->export_memory(name, memory) : std::nullopt;
}

bool Rma::try_start(Peer& peer, const link::AtomicOp& request, void* owner)
{
    if (atomic_link() == nullptr ||
        !try_post({&peer, LinkOp::Type::atomic, owner, request.kind.size},
                  [&](link::Link& link, LinkOp* op) { return link.post_atomic(peer.id, request, op); })) {
        return false;
    }
    traffic_.atomic_reads += request.kind.operation == link::AtomicKind::Operator::read ? 1 : 0;
    return true;
}

void Rma::stop_atomics()
{
    has_stopped_atomics_ = true;
    while (!watches_.empty()) {
        end_watch(watches_.back());
    }
}

void Rma::watch_atomics(void* owner)
{
    watches_.push_back(owner);
    if (has_stopped_atomics_) {
        end_watch(owner);
    }
}

void Rma::end_watch(void* owner)
{
    if (std::erase(watches_, owner) != 0) {
        client_.on_bulk_done(owner, 0);
    }
}

void Rma::complete(LinkOp& op, Bytes size)
{
    in_flight_.erase(&op);
    bulk_.count_in_flight(*op.peer, -1);
    client_.on_bulk_done(op.owner, size);
    ops_.destroy(&op);
}

void Rma::abort(LinkOp& op)
{
    op.peer->rma.has_lost_writes |= op.type == LinkOp::Type::rma_write;
    stop_atomics();
    complete(op, 0);
}

void Rma::on_closed(std::size_t rail)
{
    if (rail == 0) {
        stop_atomics();
    }
    for (LinkOp* op : std::vector(in_flight_.begin(), in_flight_.end())) {
        if (op->rail == rail) {
            abort(*op);
        }
    }
    for (Peer& peer : peers_) {
        peer.rma.exported_rails &= ~(1U << rail);
    }
}

} // namespace moor::channel
