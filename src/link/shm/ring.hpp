// The two ends of a ring that carries packets, in order, from one process to one other.
#pragma once

#include "link/link.hpp"
#include "link/shm/segment.hpp"

#include <algorithm>

namespace moor::link::shm {

class RingWriter {
public:
    RingWriter() = default;

    RingWriter(const Segment& segment, int from, int to)
        : header_(&segment.ring(from, to)),
          mailbox_(&segment.mailbox(to)),
          mask_(segment.slots_per_ring() - 1),
          limit_(mask_),
          place_(from)
    {
    }

    explicit operator bool() const { return header_ != nullptr; }

    // Room for a packet, or null if the ring is too full.
    std::byte* reserve(Bytes size)
    {
        const std::uint32_t needed = Slot::needed_for(size);
        if (limit_ - position_ < needed) [[unlikely]] {
            limit_ = header_->consumed.load(std::memory_order_acquire) + mask_; // one slot stays free
            if (limit_ - position_ < needed) {
                return nullptr;
            }
        }
        return slot(position_).bytes();
    }

    void publish(std::uint16_t kind, Bytes size) { publish(kind, size, size); }

    void publish(std::uint16_t kind, Bytes size, Bytes size_in_ring)
    {
        const std::uint32_t position = position_;
        Slot& first = slot(position);
        position_ += Slot::needed_for(size_in_ring);

        // The reader looks at the free slot next, and an older packet's data there may resemble its stamp.
        std::atomic<std::uint32_t>& next_stamp = slot(position_).stamp;
        if (next_stamp.load(std::memory_order_relaxed) == position_ + 1) [[unlikely]] {
            next_stamp.store(position_, std::memory_order_relaxed);
        }

        first.size = size;
        first.kind = kind;
        first.stamp.store(position + 1, std::memory_order_release);

        if (header_->watched.load(std::memory_order_relaxed) == 0) [[unlikely]] {
            call();
        }
        mailbox_->bell.ring();
    }

    // Writing a line that the reader has read means taking it from the reader's cache. A writer with time to
    // spare can do that beforehand, a little in each call, for all but the line that the reader is watching.
    // Tells whether more is left to do for a packet of this size.
    bool prefetch(Bytes size)
    {
        const std::uint32_t needed = Slot::needed_for(size);
        if (limit_ - position_ < needed) {
            limit_ = header_->consumed.load(std::memory_order_acquire) + mask_;
        }
        const std::uint32_t goal = std::min(needed, limit_ - position_);
        std::uint32_t done = warmed_ - position_ <= mask_ ? std::max(warmed_ - position_, 1U) : 1;
        for (const std::uint32_t end = std::min(goal, done + lines_per_warming); done < end; done++) {
            prefetch_for_writing(&slot(position_ + done));
        }
        warmed_ = position_ + done;
        return done < goal;
    }

private:
    static constexpr std::uint32_t lines_per_warming = 16;

    // Compilers use prefetchw only when told of a CPU that has it. Those that lack it ignore it.
    static void prefetch_for_writing(const Slot* line)
    {
#ifdef __x86_64__
        asm volatile("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }

    Slot& slot(std::uint32_t position)
    {
        return reinterpret_cast<Slot*>(header_ + 1)[position & mask_];
    }

    [[gnu::noinline]] void call()
    {
        mailbox_->callers()[place_ / 64].fetch_or(std::uint64_t{1} << (place_ % 64));
        mailbox_->has_callers.store(1);
    }

    RingHeader* header_ = nullptr;
    Mailbox* mailbox_ = nullptr;
    std::uint32_t mask_ = 0;
    std::uint32_t position_ = 0;
    std::uint32_t limit_ = 0;
    std::uint32_t warmed_ = 0;
    int place_ = 0;
};

class RingReader {
public:
    RingReader(const Segment& segment, int from, int to)
        : header_(&segment.ring(from, to)),
          writer_(&segment.mailbox(from)),
          mask_(segment.slots_per_ring() - 1)
    {
    }

    // The oldest packet's first slot, or null.
    Slot* peek() const
    {
        Slot& slot = reinterpret_cast<Slot*>(header_ + 1)[position_ & mask_];
        return slot.stamp.load(std::memory_order_acquire) == position_ + 1 ? &slot : nullptr;
    }

    // Room goes back a quarter of the ring at a time, so that the writer rarely misses the cache for it.
    void consume(Bytes size)
    {
        position_ += Slot::needed_for(size);
        if (position_ - returned_ > mask_ / 4) [[unlikely]] {
            returned_ = position_;
            header_->consumed.store(position_, std::memory_order_release);
            writer_->bell.ring();
        }
    }

    std::uint32_t position() const { return position_; }
    void set_watched(bool watched) { header_->watched.store(watched ? 1 : 0); }

private:
    RingHeader* header_;
    Mailbox* writer_;
    std::uint32_t mask_;
    std::uint32_t position_ = 0;
    std::uint32_t returned_ = 0;
};

} // namespace moor::link::shm
