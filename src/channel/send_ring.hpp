// The memory in which packets for the network are written, sent from, and kept for replay.
//
// All peers share it, and it is used in a circle. Each packet lies in a Record. A record stays as it is until
// the ring comes round to it, so an ack costs nothing when it arrives. Then, if its packet is
//
//   in flight       the ring skips it, because a link is still reading it
//   unacknowledged  it is evicted: the caller copies it elsewhere
//   neither         its memory is reused
#pragma once

#include "channel/packet.hpp"

#include <algorithm>
#include <new>

namespace moor::channel {

struct Peer;

class SendRing {
public:
    struct Record {
        Peer* peer;
        void* owner;          // of a zero-copy send, or null; only while it is in flight
        std::uint16_t stride; // to the next record, in words
        bool is_in_flight;
        std::uint8_t state;
        std::uint32_t size; // of the packet

        // A record whose packet has been reclaimed has `reclaimed` plus the rail of its old route.
        enum : std::uint8_t { unused, kept, reclaimed };

        bool is_kept() const { return state == kept; } // for replay

        std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
        Packet packet() { return {bytes(), size}; }
    };

    bool has_memory() const { return begin_ != nullptr; }
    bool holds(const std::byte* packet) const { return packet == cursor_ + sizeof(Record); }

    void assign(std::span<std::byte> memory)
    {
        begin_ = memory.data();
        end_ = begin_ + memory.size() / alignment * alignment;
        cursor_ = begin_;
        limit_ = end_;
    }

    // Whether a packet of this size can be written at `draft`. If not, call `make_room`.
    bool has_room(Bytes size) const { return size + Bytes{sizeof(Record)} <= limit_ - cursor_; }
    Record& draft() { return *reinterpret_cast<Record*>(cursor_); }

    // False if packets in flight leave no gap that is long enough. Calls `retire(record)` for each kept
    // record whose memory it takes.
    bool make_room(Bytes size, auto retire)
    {
        for (int wraps = 0; wraps < 2;) {
            free_up_to(cursor_ +
                           std::min(end_ - cursor_, size + Bytes{sizeof(Record)} + (end_ - begin_) / batches),
                       retire);
            if (has_room(size)) {
                return true;
            }
            fill_gap();
            const bool is_at_end = limit_ == end_;
            wraps += is_at_end ? 1 : 0;
            cursor_ = limit_ = is_at_end ? begin_ : after(limit_);
        }
        return false;
    }

    // Makes the draft a record. `stored` is how many bytes of its packet lie in the ring.
    Record& commit(Peer& peer, Bytes stored, bool is_kept, bool is_in_flight)
    {
        Record& record = draft();
        const std::size_t length =
            (sizeof(Record) + std::size_t(stored) + alignment - 1) / alignment * alignment;
        record.peer = &peer;
        record.stride = static_cast<std::uint16_t>(length / word);
        record.is_in_flight = is_in_flight;
        record.state = is_kept ? Record::kept : Record::unused;
        record.size = static_cast<std::uint32_t>(stored);
        cursor_ += length;
        if (is_in_flight) {
            in_flight_ += weight_of(record);
        }
        return record;
    }

    void on_sent(Record& record)
    {
        record.is_in_flight = false;
        in_flight_ -= weight_of(record);
    }

    static Bytes weight_of(const Record& record) { return std::max<Bytes>(record.stride * word, min_weight); }
    Bytes size() const { return end_ - begin_; }
    bool has_in_flight() const { return in_flight_ != 0; }
    bool is_half_in_flight() const { return 2 * in_flight_ >= end_ - begin_; }

    // Visits every record, and gaps as records that are neither kept nor in flight.
    void for_each(auto visit)
    {
        for (const auto& [from, to] : {std::pair(limit_, end_), std::pair(begin_, cursor_)}) {
            for (std::byte* place = from; place != to; place = after(place)) {
                visit(at(place));
            }
        }
    }

private:
    static constexpr std::size_t alignment = 64; // so the smallest gap can hold a Record
    static_assert(sizeof(Record) <= alignment);

    // A gap is filled only if a packet does not fit, so a stride need only span the longest packet.
    static constexpr std::size_t word = 8;

    // The ring frees one part in this many ahead of need.
    static constexpr Bytes batches = 32;

    // Short packets count as this long, which bounds the number of operations in flight.
    static constexpr Bytes min_weight = 2 * KiB;

    static Record& at(std::byte* place) { return *reinterpret_cast<Record*>(place); }
    static std::byte* after(std::byte* place) { return place + at(place).stride * word; }

    void free_up_to(const std::byte* goal, auto retire)
    {
        std::byte* place = limit_;
        for (; place < goal; place = after(place)) {
            Record& record = at(place);
            if (!record.is_in_flight && record.is_kept()) [[likely]] {
                retire(record);
            } else if (record.is_in_flight) {
                break;
            }
        }
        limit_ = place;
    }

    void fill_gap()
    {
        if (cursor_ != limit_) {
            draft() = {nullptr, nullptr,        static_cast<std::uint16_t>((limit_ - cursor_) / word),
                       false,   Record::unused, 0};
        }
    }

    // Records lie end to end, except in the free stretch from the cursor to the limit.
    std::byte* cursor_ = nullptr;
    std::byte* limit_ = nullptr;
    std::byte* begin_ = nullptr;
    std::byte* end_ = nullptr;
    Bytes in_flight_ = 0;
};

} // namespace moor::channel
