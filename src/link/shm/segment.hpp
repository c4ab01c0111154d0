// The layout of a shared-memory segment: one NodeHeader, a RankHeader and a pool of cells for each rank, and
// a ring for each ordered pair of ranks.
#pragma once

#include "link/shm/doorbell.hpp"
#include "util/cpu_set.hpp"
#include "util/ids.hpp"

#include <atomic>
#include <cstddef>
#include <span>

namespace moor::link::shm {

// A zeroed segment is a valid initial state. Only the pages of pairs that communicate are touched.
Bytes segment_size(int ranks);

constexpr Bytes cache_line = 64;

// Variables that different cores write are this far apart, because CPUs prefetch cache lines in pairs.
constexpr Bytes line_pair = 2 * cache_line;

struct alignas(line_pair) NodeHeader {
    std::atomic<int> cpu_count;
    std::atomic<std::uint64_t> cpus[max_cpus / 64]; // the union of the ranks' affinity masks
};

// The first CPUs in one rank's affinity mask.
struct CpuList {
    static constexpr std::size_t longest = 32;

    std::uint16_t count;
    std::uint16_t cpus[longest];
};

// One rank's control block. It is followed by the ready bits, one for each rank. A writer sets its bit to ask
// the owner to poll its ring.
struct alignas(line_pair) RankHeader {
    Doorbell doorbell;
    std::atomic<std::uint32_t> has_ready_bits;
    std::atomic<std::uint32_t> is_closed; // the owner has exited; set only in inter-job segments

    // For CMA. Written before the owner's first packet.
    pid_t process;
    std::uint64_t pid_namespace; // of `process`; 0 if it is not known
    std::uint64_t nonce;
    const void* nonce_address;              // of the owner's private copy of `nonce`
    std::atomic<std::uint32_t> cma_revoked; // buffers that the owner advertised may have been reused
    alignas(line_pair) std::atomic<std::uint32_t> cma_writers; // peers that are writing the owner's memory
    alignas(line_pair) std::atomic<std::uint64_t> cells_taken; // a bit for each cell of this rank's pool
    alignas(line_pair) CpuList cpu_list;                       // also written before the first packet

    std::atomic<std::uint64_t>* ready_bits()
    {
        return reinterpret_cast<std::atomic<std::uint64_t>*>(this + 1);
    }
};

// See pair_slot.hpp.
struct PairSlotHalf {
    std::atomic<std::uint64_t> header;
    std::byte bytes[cache_line / 2 - sizeof header];
};

// Mostly written by the ring's reader, and followed by the slots.
struct RingHeader {
    alignas(line_pair) std::atomic<std::uint32_t> consumed;  // in slots
    alignas(line_pair) std::atomic<std::uint32_t> watched;   // if 0, the writer must set its ready bit
    alignas(line_pair) std::atomic<std::uint64_t> cma_claim; // see Endpoint::open_cma_claim
    alignas(line_pair) PairSlotHalf pair_slot[2];            // used in the ring from the lower local rank
};

// A packet starts in a slot, and continues over as many following slots as it needs.
struct alignas(cache_line) Slot {
    std::atomic<std::uint32_t> stamp; // the slot's position in the stream, plus one, once it is published
    std::uint16_t size;
    std::uint16_t kind;

    static constexpr Bytes prefix = 8;
    static constexpr std::uint16_t in_cell = 0x8000; // a flag in `kind`: the slot holds only a cell's number
    std::byte* bytes() { return reinterpret_cast<std::byte*>(this) + prefix; }
    static std::uint32_t needed_for(Bytes size)
    {
        return static_cast<std::uint32_t>(prefix + size + cache_line - 1) / cache_line;
    }
};

class Segment {
public:
    static constexpr int cells_per_rank = 64;

    Segment(std::byte* base, int ranks);

    Bytes size() const { return rings_offset_ + ring_stride_ * ranks_ * ranks_; }
    int ranks() const { return ranks_; }
    int ready_words() const { return (ranks_ + 63) / 64; }
    std::uint32_t slots_per_ring() const { return slots_per_ring_; }
    Bytes max_packet() const { return max_packet_; }

    NodeHeader& header() const;
    RankHeader& rank_header(int local_rank) const;
    std::byte* cell(std::uint32_t number) const { return base_ + cells_offset_ + cell_stride_ * number; }
    RingHeader& ring(int from, int to) const;

private:
    std::byte* base_;
    int ranks_;
    std::uint32_t slots_per_ring_;
    Bytes max_packet_;
    Bytes rank_header_stride_;
    Bytes cells_offset_;
    Bytes cell_stride_;
    Bytes rings_offset_;
    Bytes ring_stride_;
};

} // namespace moor::link::shm
