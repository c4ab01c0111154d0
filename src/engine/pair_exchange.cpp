// Engine: exchanging a few bytes with a local peer through one cache line, in place of a message each way.
//
// The two ranks need not agree beforehand. A rank that cannot use the slot sends its message. The other rank
// sees that message, cancels its own half of the exchange, and sends a message too.
#include "engine/engine.hpp"

#include <algorithm>

namespace moor::engine {
namespace {

// Only equal keys match. That keeps a program whose ranks are in different collectives from a wrong result.
std::uint64_t exchange_key(const Envelope& envelope)
{
    constexpr std::uint64_t spread = 0x9e3779b97f4a7c15;
    return (envelope.context.origin * spread + envelope.context.serial) * spread + envelope.tag;
}

} // namespace

// It is not used with concurrent threads, which would reach the slot in different orders at its two ends. Nor
// is it used while senders defer messages, since each exchange would query for one that never comes.
[[gnu::flatten]] std::optional<Bytes> Engine::try_pair_exchange(PeerId with, const Envelope& pattern,
                                                                const datatype::Buffer& ours,
                                                                const datatype::Buffer& theirs)
{
    channel::Peer& peer = channel_.peer(with);
    if (!peer.shm.can_exchange(ours.size) || !ours.is_plain() || !theirs.is_plain() ||
        library_lock.is_enabled() || flow_receiver_.has_remote_queues()) {
        return std::nullopt;
    }
    require_network(); // a failed exchange has left its data in the slot, and the peer may be reading it
    peer.shm.begin_exchange(exchange_key(pattern), ours.address, ours.size);

    progress(); // or a rank that always arrives second would never move its other transfers
    wait_until([&] { return peer.shm.exchanged_data() || probe(pattern); }, nullptr, &pattern);

    // Look again: the message that the probe found may have been sent after the peer's half.
    const auto data = peer.shm.exchanged_data();
    if (!data) {
        peer.shm.cancel_exchange();
        return std::nullopt;
    }
    copy_bytes(theirs.address, data->data(), std::min(std::ssize(*data), theirs.size));
    channel_.finish_exchange(peer, ours.size);
    return std::ssize(*data);
}

} // namespace moor::engine
