// What lies where in a node's shared memory: a header, a mailbox and cells for each rank, and a ring for each
// pair.
#pragma once

#include "link/shm/doorbell.hpp"
#include "util/cpu_set.hpp"
#include "util/ids.hpp"

#include <atomic>
#include <cstddef>
#include <span>

namespace moor::link::shm {

// All zeros is the segment's valid first state, and only the pages of pairs that talk are touched.
Bytes segment_size(int ranks);

constexpr Bytes cache_line = 64;

// Words that different cores write lie this far apart, because CPUs fetch lines in pairs.
constexpr Bytes apart = 2 * cache_line;

struct alignas(apart) NodeHeader {
    std::atomic<int> cpu_count;
    std::atomic<std::uint64_t> cpus[max_cpus / 64]; // those on which any rank may run
};

// The first CPUs on which one rank may run.
struct CpuList {
    static constexpr std::size_t longest = 32;

    std::uint16_t count;
    std::uint16_t cpus[longest];
};

// Followed by one bit for each rank, which that rank sets to say that its ring needs a look.
struct alignas(apart) Mailbox {
    Doorbell bell;
    std::atomic<std::uint32_t> has_callers;
    std::atomic<std::uint32_t> is_closed; // the owner has exited; set only in memory that jobs share

    // For cross-memory attach. Written before the owner's first packet.
    pid_t process;
    std::uint64_t pid_namespace; // in which that number holds; 0 if it is not known
    std::uint64_t proof;
    const void* proof_address;                         // where the owner sees `proof`
    std::atomic<std::uint32_t> has_withdrawn;          // whatever the owner has offered may have been reused
    alignas(apart) std::atomic<std::uint32_t> writers; // who are writing the owner's memory now
    alignas(apart) std::atomic<std::uint64_t> cells_taken; // a bit for each in this pool
    alignas(apart) CpuList cpu_list;                       // written before the owner's first packet, too

    std::atomic<std::uint64_t>* callers() { return reinterpret_cast<std::atomic<std::uint64_t>*>(this + 1); }
};

// Half of a hatch; see hatch.hpp.
struct Note {
    std::atomic<std::uint64_t> heading;
    std::byte bytes[cache_line / 2 - sizeof heading];
};

// Mostly written by the ring's reader, and followed by the slots.
struct RingHeader {
    alignas(apart) std::atomic<std::uint32_t> consumed; // in slots
    alignas(apart) std::atomic<std::uint32_t> watched;  // if not, the writer must call at the mailbox
    alignas(apart) std::atomic<std::uint64_t> claim;    // a copy that either end may take, by clearing this
    alignas(apart) Note notes[2];                       // the pair's hatch, in the ring from the lower place
};

// A packet starts in a slot, and runs on over as many more as it needs.
struct alignas(cache_line) Slot {
    std::atomic<std::uint32_t> stamp; // the slot's position in the stream, plus one, once it is published
    std::uint16_t size;
    std::uint16_t kind;

    static constexpr Bytes prefix = 8;
    static constexpr std::uint16_t in_cell = 0x8000; // of the kind: the slot has only the cell's number
    std::byte* bytes() { return reinterpret_cast<std::byte*>(this) + prefix; }
    static std::uint32_t needed_for(Bytes size) { return (prefix + size + cache_line - 1) / cache_line; }
};

class Segment {
public:
    static constexpr int cells_per_rank = 64;

    Segment(std::byte* base, int ranks);

    Bytes size() const { return rings_offset_ + ring_stride_ * ranks_ * ranks_; }
    int ranks() const { return ranks_; }
    int caller_words() const { return (ranks_ + 63) / 64; }
    std::uint32_t slots_per_ring() const { return slots_per_ring_; }
    Bytes max_packet() const { return max_packet_; }

    NodeHeader& header() const;
    Mailbox& mailbox(int place) const;
    std::byte* cell(std::uint32_t number) const { return base_ + cells_offset_ + cell_stride_ * number; }
    RingHeader& ring(int from, int to) const;

private:
    std::byte* base_;
    int ranks_;
    std::uint32_t slots_per_ring_;
    Bytes max_packet_;
    Bytes mailbox_stride_;
    Bytes cells_offset_;
    Bytes cell_stride_;
    Bytes rings_offset_;
    Bytes ring_stride_;
};

} // namespace moor::link::shm
