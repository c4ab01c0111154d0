// Swapping a few bytes with a neighbour through the hatch, in place of a message each way.
//
// The two need not agree beforehand to use it. One that cannot sends its message, and the other, on seeing
// that, takes back its note and does the same.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

// It keeps a program whose ranks are in different collectives from getting a wrong result.
std::uint64_t subject_of(const Envelope& envelope)
{
    constexpr std::uint64_t spread = 0x9e3779b97f4a7c15;
    return (envelope.context.origin * spread + envelope.context.serial) * spread + envelope.tag;
}

} // namespace

// Threads would reach the hatch in different orders at its two ends. And in a flood, each swap would have to
// ask for a message that will not come.
[[gnu::flatten]] std::optional<Bytes> Engine::try_pair_exchange(PeerId with, const Envelope& pattern,
                                                                const datatype::Buffer& ours,
                                                                const datatype::Buffer& theirs)
{
    link::shm::PairSlot& hatch = channel_.peer(with).hatch;
    if (!hatch || ours.size > link::shm::PairSlot::capacity || !ours.is_contiguous() ||
        !theirs.is_contiguous() || library_lock.is_enabled() || !holders_.empty()) {
        return std::nullopt;
    }
    require_unsevered(); // a swap that failed has left its note, which the other end may be reading
    copy_bytes(hatch.reserve(), ours.address, ours.size);
    hatch.post(subject_of(pattern), ours.size);

    progress(); // or a rank that is always the later one would never move its other transfers
    wait_until([&] { return hatch.peer_data() || probe(pattern); }, nullptr, &pattern);

    const auto answer = hatch.peer_data(); // anew, since the message may be one that followed it
    if (!answer) {
        hatch.cancel();
        return std::nullopt;
    }
    copy_bytes(theirs.address, answer->data(), std::min(std::ssize(*answer), theirs.size));
    hatch.finish();
    channel_.count_swap(ours.size);
    return std::ssize(*answer);
}

} // namespace moor::engine
