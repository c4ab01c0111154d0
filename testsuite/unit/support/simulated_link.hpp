// A network in memory that delays, reorders, repeats and refuses packets, as a seed dictates.
#pragma once

#include "link/link.hpp"

#include <list>
#include <map>
#include <memory>
#include <random>
#include <vector>

namespace moor::unit {

struct Weather {
    unsigned seed = 1;
    int max_delay = 0;       // in polls by the receiver; packets overtake each other
    int refusal_percent = 0; // of all calls that may refuse
    int repeat_percent = 0;  // of packets
    Bytes max_packet = 8 * KiB;
    Bytes max_bulk = 64 * KiB;

    static Weather stormy(unsigned seed) { return {seed, 8, 30, 5, KiB, 3000}; }
};

class SimulatedNetwork {
public:
    SimulatedNetwork(int ranks, const Weather& weather);

    // The network must outlive it.
    std::unique_ptr<link::Link> link_for(Rank rank);

    // From now on, all that is sent to this rank is accepted and lost.
    void unplug(Rank rank) { stations_[rank].is_unplugged = true; }

    void inject(Rank to, link::Packet packet);

    long bulk_transfers() const { return bulk_transfers_; }

private:
    class Port;

    struct Flight {
        int delay = 0;
        std::vector<std::byte> bytes; // of a packet, or of a bulk transfer
        bool is_bulk = false;
        link::Cookie cookie = {};
        void* sender = nullptr; // if set, this only tells the sender that its bulk transfer has left
    };

    struct Posted {
        std::span<std::byte> memory;
        void* owner;
    };

    struct Station {
        std::list<Flight> incoming;
        std::map<link::Cookie, Posted> posted;
        bool is_unplugged = false;
    };

    bool happens(int percent) { return static_cast<int>(random_() % 100) < percent; }
    void launch(Rank to, Flight flight);

    Weather weather_;
    std::minstd_rand random_;
    std::vector<Station> stations_;
    long bulk_transfers_ = 0;
};

} // namespace moor::unit
