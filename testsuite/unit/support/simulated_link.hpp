// A network in memory that delays, reorders, repeats and refuses packets, as a seed dictates, and that loses
// them on demand.
#pragma once

#include "link/link.hpp"
#include "os/mapping.hpp"
#include "testsuite/unit/support/simulated_rma.hpp"

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace moor::unit {

struct NetworkModel {
    unsigned seed = 1;
    int max_delay = 0;       // in polls by the receiver; packets overtake each other
    int refusal_percent = 0; // of all calls that may refuse
    int repeat_percent = 0;  // of packets
    Bytes max_packet = 8 * KiB;
    Bytes max_bulk = 64 * KiB;
    Bytes max_pinned = 1024 * MiB; // a longer receive or read is always refused
    bool is_lockstep = false;      // nothing arrives in the round in which it was sent
    Bytes max_copied = 8 * KiB;

    int max_exposures = 0; // at each rank; with none, all bulk transfers are tagged
    long rma_depth = 0;    // the operations that a rank may have under way; with 0, there is no RMA
    Bytes send_memory = MiB;
    Bytes max_injected = 64; // a longer packet stays in flight for a while
    int receive_rings = 0;   // at each rank
    int max_burst = 1;

    // A tagged send may precede its receive. It is retransmitted while the path is cut, and completes at once
    // only if it is short.
    bool sends_ahead = false;

    NetworkModel sending_ahead() const
    {
        NetworkModel model = *this;
        model.sends_ahead = true;
        return model;
    }

    NetworkModel reading(int exposures = 1000) const
    {
        NetworkModel model = *this;
        model.max_exposures = exposures;
        return model;
    }

    // By the seed, bulk transfers are tagged, or read, or read as far as two keys allow, or sent ahead. Odd
    // seeds give each rank one receive ring.
    static NetworkModel adverse(unsigned seed)
    {
        const int exposures[] = {0, 1000, 2, 0};
        NetworkModel model = {
            seed, 8, 30, 5, KiB, 3000, 1024 * MiB, false, KiB / 2, exposures[seed % 4], seed % 4 == 3};
        model.send_memory = 8 * KiB;
        model.receive_rings = static_cast<int>(seed % 2);
        model.max_burst = 8;
        return model;
    }
};

class SimulatedNetwork {
public:
    SimulatedNetwork(int ranks, const NetworkModel& model);

    // The network must outlive the link. What is in flight when a link closes arrives at the rank's next.
    std::unique_ptr<link::Link> link_for(Rank rank);

    // From now on, all that is sent to this rank, or by it, is accepted and lost.
    void drop_incoming(Rank rank) { nics_[rank].drops_incoming = true; }
    void drop_outgoing(Rank rank) { nics_[rank].drops_outgoing = true; }
    void repair(Rank rank) { nics_[rank].drops_incoming = nics_[rank].drops_outgoing = false; }

    // Packets to this rank stay in flight at their senders, as they do when its queues are full.
    void hold_sends_to(Rank rank, bool holds) { nics_[rank].holds_sends = holds; }

    // The rank's link throws, at one of its next calls.
    void inject_fault(Rank rank) { nics_[rank].will_throw = true; }

    bool is_open(Rank rank) const { return nics_[rank].is_open; }
    bool may_access(Rank rank, std::span<const std::byte> memory) const; // by a receive, a read or a key
    long unmatched_sends(Rank rank) const { return std::ssize(nics_[rank].unmatched); }
    long exposures(Rank rank) const { return std::ssize(nics_[rank].exposed); }

    void inject(Rank to, link::Packet packet);

    void next_round() { round_++; }
    long round() const { return round_; }
    long bulk_transfers() const { return bulk_transfers_; } // tagged ones and reads
    long reads() const { return reads_; }
    long ring_writes() const { return ring_writes_; }
    const SimulatedRma& rma() const { return rma_; }

    // If set, every poll calls it first, and then mostly reports progress, so that no engine sleeps long.
    std::function<void()> on_poll;

private:
    class SimulatedLink;

    struct Delivery {
        int delay = 0;
        std::vector<std::byte> bytes; // of a packet, or of a bulk transfer
        bool is_bulk = false;
        link::BulkTag tag = {};
        void* sender = nullptr;    // if set, this is only the sender's completion
        bool is_truncated = false; // it overwrites its receive's memory, and never completes
        long round = 0;
        link::Packet in_ring = {}; // instead of `bytes`
    };

    // A packet whose memory must not change until it is reported as sent.
    struct Sending {
        Rank to;
        link::Packet head;
        link::Packet body;
        std::vector<std::byte> bytes;
        void* context;
        int delay;
    };

    struct Posted {
        std::span<std::byte> memory;
        void* owner;
    };

    // It takes its data as it completes. While the path is cut, it is retransmitted.
    struct Read {
        Rank from;
        link::RemoteAddress source;
        std::span<std::byte> memory;
        void* owner;
        int delay;
        long round;
        bool is_tagged = false; // with `sends_ahead`; its key is then the tag
    };

    struct Unmatched {
        std::span<const std::byte> memory;
        void* owner;                 // null if the send has completed
        std::vector<std::byte> copy; // and then `memory` is here
    };

    struct Nic {
        std::list<Delivery> incoming;
        std::map<link::BulkTag, Posted> posted;
        std::list<Sending> sendings;
        std::map<std::uint64_t, os::Mapping> rings; // by key
        std::list<Read> reads;
        std::map<std::pair<Rank, link::BulkTag>, Unmatched> unmatched; // its own sends, by receiver
        std::map<std::uint64_t, std::span<const std::byte>> exposed;   // by key

        // A read needs a connection. A packet makes one, and so does a poll by the read's target.
        std::set<Rank> connected;
        std::set<Rank> connecting;

        bool is_open = false;
        bool drops_incoming = false;
        bool drops_outgoing = false;
        bool will_throw = false;
        bool holds_sends = false;
    };

    bool happens(int percent) { return static_cast<int>(random_() % 100) < percent; }
    bool loses(Rank from, Rank to) const { return nics_[from].drops_outgoing || nics_[to].drops_incoming; }
    int random_delay() { return static_cast<int>(random_() % (model_.max_delay + 1)); }
    void enqueue(Rank to, Delivery delivery);

    NetworkModel model_;
    std::minstd_rand random_;
    std::deque<Nic> nics_;
    SimulatedRma rma_{model_.seed, model_.max_delay, model_.rma_depth};
    long round_ = 0;
    long bulk_transfers_ = 0;
    long reads_ = 0;
    long ring_writes_ = 0;
    std::uint64_t next_key_ = 1;
    bool has_closed_any_ = false;
};

} // namespace moor::unit
