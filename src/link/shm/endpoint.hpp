// One rank's side of its node's shared memory. It polls only the rings that are in use.
#pragma once

#include "link/shm/cells.hpp"
#include "link/shm/pair_slot.hpp"
#include "os/mapping.hpp"

#include <deque>
#include <vector>

namespace moor::link::shm {

class Endpoint {
public:
    // `place` is this rank's position among the `ranks` that share the memory.
    Endpoint(os::Mapping memory, int ranks, int place);

    int ranks() const { return segment_.ranks(); }
    int local_rank() const { return place_; }
    Bytes max_packet() const { return segment_.max_packet(); }
    RingWriter writer_to(int place) const { return {segment_, place_, place}; }
    PairSlot pair_slot_to(int place) const
    {
        return place != place_ ? PairSlot(segment_, place_, place) : PairSlot();
    }
    Cells& cells() { return cells_; }
    Doorbell& doorbell() const { return mailbox_.bell; }

    // How many CPUs the ranks that have arrived so far may run on, between them.
    int cpus_in_use() const { return segment_.header().cpu_count.load(std::memory_order_relaxed); }

    // Where a rank could run when it arrived: the first CpuList::longest of its CPUs.
    std::span<const std::uint16_t> cpus_of(int place) const;

    // Calls `take(place, kind, packet)` for what has arrived, and tells whether anything had.
    // `take` returns false to leave the rest of that ring for the next poll.
    template <class Take>
    bool poll(Take take)
    {
        if (mailbox_.has_callers.load(std::memory_order_relaxed) != 0 || --polls_until_review_ == 0)
            [[unlikely]] {
            update_watched();
        }
        bool any = false;
        for (Source* source : watched_) {
            for (int taken = 0; taken < packets_per_turn; taken++) {
                Slot* slot = source->ring.peek();
                if (slot == nullptr) {
                    break;
                }
                any = true;
                const Bytes size = slot->size;
                const bool is_long = size >= Cells::min_packet;
                const Packet packet(is_long ? cells_.locate(*slot) : slot->bytes(), size);
                const bool wants_more = take(source->place, slot->kind & ~Slot::in_cell, packet);
                source->ring.consume(is_long ? cells_.settle(*slot) : size);
                if (!wants_more) {
                    break;
                }
            }
        }
        return any;
    }

    // Looks at the unwatched rings too. A writer can miss the moment at which its ring stops being
    // watched (it has no fence), so this is what guarantees delivery, and calling only makes it prompt.
    void scan_unwatched();

    int watched_count() const { return static_cast<int>(watched_.size()); }

    // Copy out of another rank's memory, and into it. False if the kernel does not allow it.
    bool can_use_cma(int place);
    bool cma_read(int place, std::uint64_t address, std::span<std::byte> into);
    bool cma_write(int place, std::uint64_t address, std::span<const std::byte> from);

    // One rank opens a claim, under a number that is not 0. Then just one of two succeeds: that rank's
    // `cancel_cma_claim`, and the other's `claim`.
    void open_cma_claim(int place, std::uint64_t number);
    bool cancel_cma_claim(int place);
    bool take_cma_claim(int place, std::uint64_t number);

    // Makes every later or unfinished `read` of this rank's memory fail, and waits out any `write`.
    void revoke_cma();

    // For memory that several jobs share. A process is done with once it has closed its port or has died, and
    // all that it wrote has been read.
    void close() { mailbox_.is_closed.store(1); }
    bool is_peer_finished(int place);

private:
    struct Source {
        RingReader ring;
        int place;
        bool is_watched = false;
        std::uint32_t position_at_review = 0;
    };
    enum class Access : std::uint8_t { unknown, allowed, read_only, denied };

    static constexpr int packets_per_turn = 64;
    static constexpr int polls_per_review = 4096;
    static constexpr int always_watched = 4; // idle rings that cost too little to drop

    void publish_cpus();
    void update_watched();
    void answer_callers();
    void drop_idle();
    void watch(Source& source);

    os::Mapping memory_;
    Segment segment_;
    int place_;
    Mailbox& mailbox_;
    Cells cells_{segment_, place_};
    int polls_until_review_ = polls_per_review;
    std::vector<Source*> watched_;
    std::deque<Source> sources_; // those that have ever written
    std::vector<Source*> source_at_;
    std::vector<Access> access_;
};

} // namespace moor::link::shm
