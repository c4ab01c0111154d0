// One cache line through which two local peers exchange a few bytes in both directions at once.
//
// A packet each way would cost four cache-line transfers: each line moves to its writer, and then to its
// reader. Here the rank that comes second fetches its peer's data with the same miss that writes its own.
// Each rank writes the half that it read in the previous exchange, so no data is overwritten unread.
#pragma once

#include "link/shm/segment.hpp"

#include <optional>

namespace moor::link::shm {

// One rank's end of the slot. Both ends must finish the same exchanges. So an end may cancel only if its peer
// has not posted, and will not post again before it has learnt of the cancellation.
class PairSlot {
public:
    static constexpr Bytes capacity = sizeof(PairSlotHalf::bytes);

    PairSlot() = default;

    PairSlot(const Segment& segment, int own_rank, int peer_rank)
        : outgoing_(&segment.ring(std::min(own_rank, peer_rank), std::max(own_rank, peer_rank))
                         .pair_slot[own_rank < peer_rank ? 0 : 1]),
          incoming_(own_rank < peer_rank ? outgoing_ + 1 : outgoing_ - 1),
          doorbell_(&segment.rank_header(peer_rank).doorbell)
    {
    }

    explicit operator bool() const { return outgoing_ != nullptr; }

    std::byte* reserve() { return outgoing_->bytes; }

    // Publishes the reserved bytes. Two posts match only if their keys are equal. A key's top 8 bits are
    // ignored.
    void post(std::uint64_t key, Bytes size)
    {
        header_ = key << key_shift | (is_odd_ ? odd : even);
        outgoing_->header.store(header_ | size, std::memory_order_release);
        doorbell_->ring();
    }

    // Returns the peer's matching post, if it has arrived. The data is valid until this end writes its next.
    std::optional<std::span<const std::byte>> peer_data() const
    {
        const std::uint64_t size = incoming_->header.load(std::memory_order_acquire) ^ header_;
        return size <= capacity ? std::optional(std::span<const std::byte>(incoming_->bytes, size))
                                : std::nullopt;
    }

    // Every post ends with either `cancel` or `finish`.
    void cancel() { outgoing_->header.store(0, std::memory_order_relaxed); }

    void finish()
    {
        std::swap(outgoing_, incoming_);
        is_odd_ = !is_odd_;
    }

private:
    // A header holds the key, a parity bit and the size. The parity distinguishes the peer's post from this
    // end's previous one, which is in the same half.
    static constexpr std::uint64_t even = 0x40;
    static constexpr std::uint64_t odd = 0x80;
    static constexpr int key_shift = 8;

    PairSlotHalf* outgoing_ = nullptr;
    PairSlotHalf* incoming_ = nullptr;
    Doorbell* doorbell_ = nullptr;
    std::uint64_t header_ = 0;
    bool is_odd_ = false;
};

} // namespace moor::link::shm
