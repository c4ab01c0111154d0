// One rank's endpoint on a shared-memory segment: its incoming rings, its doorbell, and CMA to its local
// peers.
//
// Only rings with recent traffic are polled ("watched"). The writer of any other ring sets a ready bit.
#pragma once

#include "link/shm/cells.hpp"
#include "link/shm/pair_slot.hpp"
#include "os/mapping.hpp"

#include <deque>
#include <vector>

namespace moor::link::shm {

class Endpoint {
public:
    // `local_rank` is this rank's index among the `ranks` that share the segment.
    Endpoint(os::Mapping memory, int ranks, int local_rank);

    int ranks() const { return segment_.ranks(); }
    int local_rank() const { return local_rank_; }
    Bytes max_packet() const { return segment_.max_packet(); }
    RingWriter writer_to(int local_rank) const { return {segment_, local_rank_, local_rank}; }
    PairSlot pair_slot_to(int local_rank) const
    {
        return local_rank != local_rank_ ? PairSlot(segment_, local_rank_, local_rank) : PairSlot();
    }
    Cells& cells() { return cells_; }
    Doorbell& doorbell() const { return own_header_.doorbell; }

    // The number of CPUs in the affinity masks of all the ranks that have attached so far.
    int cpus_in_use() const { return segment_.header().cpu_count.load(std::memory_order_relaxed); }

    // The first CpuList::longest CPUs of a rank's affinity mask, as it was when the rank attached.
    std::span<const std::uint16_t> cpus_of(int local_rank) const;

    // Calls `take(local_rank, kind, packet)` for each packet that has arrived, and returns whether there was
    // any. `take` returns false to leave the rest of that ring for the next poll.
    template <class Take>
    bool poll(Take take)
    {
        if (own_header_.has_ready_bits.load(std::memory_order_relaxed) != 0 || --polls_until_scan_ == 0)
            [[unlikely]] {
            update_watched();
        }
        bool any = false;
        for (Source* source : watched_) {
            for (int taken = 0; taken < max_packets_per_poll; taken++) {
                Slot* slot = source->ring.peek();
                if (slot == nullptr) {
                    break;
                }
                any = true;
                const Bytes size = slot->size;
                const bool is_long = size >= Cells::min_packet;
                const Packet packet(is_long ? cells_.locate(*slot) : slot->bytes(), size);
                const bool wants_more = take(source->local_rank, slot->kind & ~Slot::in_cell, packet);
                source->ring.consume(is_long ? cells_.release(*slot) : size);
                if (!wants_more) {
                    break;
                }
            }
        }
        return any;
    }

    // Watches every unwatched ring that holds a packet. A writer has no fence, so it can miss that its ring
    // has just become unwatched. This scan therefore guarantees delivery, and the ready bits only make it
    // prompt.
    void scan_unwatched();

    int watched_count() const { return static_cast<int>(watched_.size()); }

    // Cross-memory attach (CMA): single copies from and to a local peer's memory. They return false if the
    // kernel does not allow the access, or if the peer has revoked it.
    bool can_use_cma(int local_rank);
    bool cma_read(int local_rank, std::uint64_t address, std::span<std::byte> into);
    bool cma_write(int local_rank, std::uint64_t address, std::span<const std::byte> from);

    // Decides which rank copies a part of a message. The receiver opens a claim with a nonzero number. Then
    // exactly one of two calls succeeds: the receiver's `cancel_cma_claim`, or the sender's `take_cma_claim`.
    void open_cma_claim(int local_rank, std::uint64_t number);
    bool cancel_cma_claim(int local_rank);
    bool take_cma_claim(int local_rank, std::uint64_t number);

    // Makes peers' unfinished and future reads of this rank's memory fail, and waits for their writes to end.
    void revoke_cma();

    // For copies by other means. A read is valid if the peer has not revoked access by its end.
    bool has_revoked(int local_rank);
    bool try_begin_write(int local_rank);
    void end_write(int local_rank);

    // For inter-job segments. A peer is finished once it has closed its endpoint or died, and all its packets
    // have been read.
    void close() { own_header_.is_closed.store(1); }
    bool is_peer_finished(int local_rank);

private:
    struct Source {
        RingReader ring;
        int local_rank;
        bool is_watched = false;
        std::uint32_t position_at_last_scan = 0;
    };
    enum class CmaAccess : std::uint8_t { unknown, allowed, read_only, denied };

    static constexpr int max_packets_per_poll = 64;
    static constexpr int polls_per_scan = 4096;
    static constexpr int always_watched = 4; // polling this many idle rings costs next to nothing

    void publish_cpus();
    void update_watched();
    void read_ready_bits();
    void drop_idle();
    void watch(Source& source);

    os::Mapping memory_;
    Segment segment_;
    int local_rank_;
    RankHeader& own_header_;
    Cells cells_{segment_, local_rank_};
    int polls_until_scan_ = polls_per_scan;
    std::vector<Source*> watched_;
    std::deque<Source> sources_; // one for each rank that has ever written
    std::vector<Source*> source_at_;
    std::vector<CmaAccess> cma_access_;
};

} // namespace moor::link::shm
