#include "channel/rma.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

namespace moor::channel {

link::Link* Rma::usable_link(const Peer& peer) const
{
    if (peer.is_local() || !peer.stream.is_open() || rails_.is_halted()) {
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

RemoteKey Rma::export_memory(const Peer& to, const void* name, std::span<std::byte> memory)
{
    const auto start =
        is_usable(to) && !memory.empty() ? usable_link(to)->export_memory(name, memory) : std::nullopt;
    return {start.value_or(link::RemoteAddress()), to.stream.generation(), start.has_value()};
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
bool Rma::try_post(Peer& peer, std::size_t rail, void* owner, Post post)
{
    LinkOp* op = ops_.create(LinkOp{&peer, LinkOp::Type::rma, owner});
    if (!rails_.try_post(rail, [&](link::Link& link) { return post(link, op); })) {
        ops_.destroy(op);
        return false;
    }
    in_flight_.insert(op);
    bulk_.count_in_flight(peer, 1);
    traffic_.network_accesses++;
    return true;
}

bool Rma::try_start(Peer& peer, const link::RmaOp& request, void* owner)
{
    if (usable_link(peer) == nullptr) {
        return false;
    }
    const std::size_t rail = peer.stream.route().rail;
    if (!try_post(peer, rail, owner,
                  [&](link::Link& link, LinkOp* op) { return link.post_rma(peer.id, request, op); })) {
        return false;
    }
    traffic_.rail_bytes[rail] +=
        request.direction == link::RmaOp::Direction::write ? request.memory.size() : 0;
    return true;
}

link::Link* Rma::atomic_link() const
{
    return min_support_ && rails_.generation() == 0 && !rails_.is_halted() ? rails_[0] : nullptr;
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
    if (atomic_link() == nullptr || !try_post(peer, /*rail=*/0, owner, [&](link::Link& link, LinkOp* op) {
            return link.post_atomic(peer.id, request, op);
        })) {
        return false;
    }
    traffic_.atomic_reads += request.kind.operation == link::AtomicKind::Operator::read ? 1 : 0;
    return true;
}

bool Rma::can_fail_over() const
{
    return rails_.can_fail_over();
}

void Rma::watch_atomics(void* owner)
{
    watches_.push_back(owner);
    if (rails_.generation() != 0) {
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
    if (!op.peer->bulk.has_in_flight() && !op.peer->stream.awaits_ack() && !Backlog::is_pending(*op.peer)) {
        StallCheck::reset(*op.peer); // or a busy series of operations would look like one that is stuck
    }
    client_.on_bulk_done(op.owner, size);
    ops_.destroy(&op);
}

void Rma::abort_all()
{
    while (!in_flight_.empty()) {
        complete(**in_flight_.begin(), 0);
    }
    while (!watches_.empty()) {
        end_watch(watches_.back());
    }
}

} // namespace moor::channel
