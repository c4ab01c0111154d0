// A single-producer, single-consumer ring in shared memory, which carries packets in order.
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
          reader_(&segment.rank_header(to)),
          mask_(segment.slots_per_ring() - 1),
          limit_(mask_),
          local_rank_(from)
    {
    }

    explicit operator bool() const { return header_ != nullptr; }

    // Returns room for a packet, or null if the ring is too full. `publish` makes the packet visible.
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

    // `size_in_ring` is less than `size` if the payload is in a cell, and the ring holds only the cell's
    // number.
    void publish(std::uint16_t kind, Bytes size, Bytes size_in_ring)
    {
        const std::uint32_t position = position_;
        Slot& first = slot(position);
        position_ += Slot::needed_for(size_in_ring);

        // The reader polls the following slot next. Stale payload there may look like a valid stamp.
        std::atomic<std::uint32_t>& next_stamp = slot(position_).stamp;
        if (next_stamp.load(std::memory_order_relaxed) == position_ + 1) [[unlikely]] {
            next_stamp.store(position_, std::memory_order_relaxed);
        }

        first.size = size;
        first.kind = kind;
        first.stamp.store(position + 1, std::memory_order_release);

        if (header_->watched.load(std::memory_order_relaxed) == 0) [[unlikely]] {
            mark_ready();
        }
        reader_->doorbell.ring();
    }

    // Prefetches, for writing, the cache lines that a packet of this size will use. They are in the reader's
    // cache, so an idle writer can hide the misses. Each call fetches a few lines, and skips the line that
    // the reader is polling. Returns true if lines remain.
    bool prefetch(Bytes size)
    {
        const std::uint32_t needed = Slot::needed_for(size);
        if (limit_ - position_ < needed) {
            limit_ = header_->consumed.load(std::memory_order_acquire) + mask_;
        }
        const std::uint32_t goal = std::min(needed, limit_ - position_);
        std::uint32_t done = prefetched_ - position_ <= mask_ ? std::max(prefetched_ - position_, 1U) : 1;
        for (const std::uint32_t end = std::min(goal, done + lines_per_prefetch); done < end; done++) {
            prefetch_for_writing(&slot(position_ + done));
        }
        prefetched_ = position_ + done;
        return done < goal;
    }

private:
    static constexpr std::uint32_t lines_per_prefetch = 16;

    // Compilers emit prefetchw only when the target CPU is known to have it. CPUs that lack it ignore it.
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

    // Asks the reader to start polling this ring.
    [[gnu::noinline]] void mark_ready()
    {
        reader_->ready_bits()[local_rank_ / 64].fetch_or(std::uint64_t{1} << (local_rank_ % 64));
        reader_->has_ready_bits.store(1);
    }

    RingHeader* header_ = nullptr;
    RankHeader* reader_ = nullptr;
    std::uint32_t mask_ = 0;
    std::uint32_t position_ = 0;
    std::uint32_t limit_ = 0;
    std::uint32_t prefetched_ = 0;
    int local_rank_ = 0;
};

class RingReader {
public:
    RingReader(const Segment& segment, int from, int to)
        : header_(&segment.ring(from, to)),
          writer_(&segment.rank_header(from)),
          mask_(segment.slots_per_ring() - 1)
    {
    }

    // Returns the first slot of the oldest packet, or null if the ring is empty.
    Slot* peek() const
    {
        Slot& slot = reinterpret_cast<Slot*>(header_ + 1)[position_ & mask_];
        return slot.stamp.load(std::memory_order_acquire) == position_ + 1 ? &slot : nullptr;
    }

    // Space is returned a quarter of the ring at a time, so that the writer rarely takes a cache miss on
    // `consumed`.
    void consume(Bytes size)
    {
        position_ += Slot::needed_for(size);
        if (position_ - returned_ > mask_ / 4) [[unlikely]] {
            returned_ = position_;
            header_->consumed.store(position_, std::memory_order_release);
            writer_->doorbell.ring();
        }
    }

    std::uint32_t position() const { return position_; }
    void set_watched(bool watched) { header_->watched.store(watched ? 1 : 0); }

private:
    RingHeader* header_;
    RankHeader* writer_;
    std::uint32_t mask_;
    std::uint32_t position_ = 0;
    std::uint32_t returned_ = 0;
};

} // namespace moor::link::shm
