// One cache line through which two neighbours swap a few bytes at the same time.
//
// Two packets would cross between their caches four times: each line goes to its writer, and then to its
// reader. Here the later rank gets the other's note by the very act of writing its own. A rank writes the
// half that it read in the last swap, so no note is overwritten unread.
#pragma once

#include "link/shm/segment.hpp"

#include <optional>

namespace moor::link::shm {

// One rank's end. Both ends must finish the same swaps: a note may be withdrawn only if the other end
// offers none, and will offer no other before it has learnt so.
class PairSlot {
public:
    static constexpr Bytes capacity = sizeof(Note::bytes);

    PairSlot() = default;

    PairSlot(const Segment& segment, int own_place, int other_place)
        : outgoing_(&segment.ring(std::min(own_place, other_place), std::max(own_place, other_place))
                         .notes[own_place < other_place ? 0 : 1]),
          incoming_(own_place < other_place ? outgoing_ + 1 : outgoing_ - 1),
          bell_(&segment.mailbox(other_place).bell)
    {
    }

    explicit operator bool() const { return outgoing_ != nullptr; }

    std::byte* reserve() { return outgoing_->bytes; }

    // Only notes on one subject answer each other. Its top bits are ignored.
    void post(std::uint64_t subject, Bytes size)
    {
        heading_ = subject << subject_shift | (is_odd_ ? odd : even);
        outgoing_->heading.store(heading_ | size, std::memory_order_release);
        bell_->ring();
    }

    // The other end's note, which stays until this end drafts its next.
    std::optional<std::span<const std::byte>> peer_data() const
    {
        const std::uint64_t size = incoming_->heading.load(std::memory_order_acquire) ^ heading_;
        return size <= capacity ? std::optional(std::span<const std::byte>(incoming_->bytes, size))
                                : std::nullopt;
    }

    // One of these ends every offer.
    void cancel() { outgoing_->heading.store(0, std::memory_order_relaxed); }

    void finish()
    {
        std::swap(outgoing_, incoming_);
        is_odd_ = !is_odd_;
    }

private:
    // A heading is the subject, one of these, and the size. They tell an answer from this end's last note.
    static constexpr std::uint64_t even = 0x40;
    static constexpr std::uint64_t odd = 0x80;
    static constexpr int subject_shift = 8;

    Note* outgoing_ = nullptr;
    Note* incoming_ = nullptr;
    Doorbell* bell_ = nullptr;
    std::uint64_t heading_ = 0;
    bool is_odd_ = false;
};

} // namespace moor::link::shm
