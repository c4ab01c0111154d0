// A network in memory that delays, reorders, repeats and refuses packets, as a seed dictates, and that loses
// them when told to.
#pragma once

#include "link/link.hpp"

#include <list>
#include <map>
#include <memory>
#include <random>
#include <vector>

namespace moor::unit {

struct NetworkModel {
    unsigned seed = 1;
    int max_delay = 0;       // in polls by the receiver; packets overtake each other
    int refusal_percent = 0; // of all calls that may refuse
    int repeat_percent = 0;  // of packets
    Bytes max_packet = 8 * KiB;
    Bytes max_bulk = 64 * KiB;
    Bytes most_locked = 1024 * MiB; // a longer receive is always refused
    bool is_lockstep = false;       // nothing arrives in the round in which it was sent
    Bytes max_copied = 8 * KiB;

    static NetworkModel adverse(unsigned seed)
    {
        return {seed, 8, 30, 5, KiB, 3000, 1024 * MiB, false, KiB / 2};
    }
};

class SimulatedNetwork {
public:
    SimulatedNetwork(int ranks, const NetworkModel& weather);

    // The network must outlive it. What is on its way when a link closes still arrives at the rank's next.
    std::unique_ptr<link::Link> link_for(Rank rank);

    // From now on, all that is sent to this rank, or by it, is accepted and lost.
    void unplug(Rank rank) { stations_[rank].is_deaf = true; }
    void mute(Rank rank) { stations_[rank].is_mute = true; }
    void repair(Rank rank) { stations_[rank].is_deaf = stations_[rank].is_mute = false; }

    // The rank's link throws, at one of its next calls.
    void spoil(Rank rank) { stations_[rank].is_spoilt = true; }

    bool is_open(Rank rank) const { return stations_[rank].is_open; }
    bool may_write(Rank rank, std::span<const std::byte> memory) const;

    void inject(Rank to, link::Packet packet);

    void next_round() { round_++; }
    long round() const { return round_; }
    long bulk_transfers() const { return bulk_transfers_; }

private:
    class Port;

    struct Flight {
        int delay = 0;
        std::vector<std::byte> bytes; // of a packet, or of a bulk transfer
        bool is_bulk = false;
        link::BulkTag cookie = {};
        void* sender = nullptr; // if set, this only tells the sender that its bulk transfer has left
        bool is_torn = false;   // it spoils its receive's memory, and never finishes
        long round = 0;
    };

    struct Posted {
        std::span<std::byte> memory;
        void* owner;
    };

    struct Station {
        std::list<Flight> incoming;
        std::map<link::BulkTag, Posted> posted;
        bool is_open = false;
        bool is_deaf = false;
        bool is_mute = false;
        bool is_spoilt = false;
    };

    bool happens(int percent) { return static_cast<int>(random_() % 100) < percent; }
    bool loses(Rank from, Rank to) const { return stations_[from].is_mute || stations_[to].is_deaf; }
    void launch(Rank to, Flight flight);

    NetworkModel weather_;
    std::minstd_rand random_;
    std::vector<Station> stations_;
    long round_ = 0;
    long bulk_transfers_ = 0;
    bool has_closed_any_ = false;
};

} // namespace moor::unit
