// Finds the paths that work, but are far slower than they should be.
//
// A pair that is busy or stalled is *observed* for some seconds. Its path is slow if both of these hold:
//
// - The network holds its data. On TCP, bytes that were written at one tick are still unacknowledged at the
//   next, though the receiver had room. On RDMA, a read lasts from one tick to the next. Neither depends on
//   when the peer's process runs.
// - Neither NIC port is busy, by the kernel's counters for the whole node. Otherwise the pair only shares it.
#pragma once

#include "channel/routes.hpp"

#include <array>
#include <list>
#include <vector>

namespace moor::channel {

class RailSet;
class Signaller;
struct Peer;

class RateCheck {
public:
    struct SlowPath {
        Peer* peer;
        PathFault fault;
        double rate; // bytes a second
    };

    RateCheck(RailSet& rails, Signaller& signaller) : rails_(rails), signaller_(signaller) {}

    // It does nothing if too many are observed already.
    void observe(Peer& peer, Instant now);

    std::vector<SlowPath> tick(Instant now);

private:
    // The first and the latest reading of a port's counter.
    struct PortRate {
        Instant first_at = {};
        Instant last_at = {};
        std::uint64_t first = 0;
        std::uint64_t last = 0;

        void add(std::uint64_t bytes, Instant at);
        std::optional<double> rate() const;
    };

    struct Window {
        Instant began;
        int samples = 0;
        int held = 0;
        std::uint32_t first_progress = 0;
        PortRate own = {};
        PortRate peers = {};
        std::optional<os::TcpCounts> first_counts = {};
    };

    struct Observation {
        Peer* peer;
        std::uint32_t generation;
        std::uint8_t rail;
        Window window;
        int slow_windows = 0;
        std::optional<os::TcpCounts> counts = {}; // at the last tick
    };

    void sample(Observation& observation, Instant now);
    void learn_speed(std::size_t rail, Instant now);
    std::optional<double> slow_rate(Observation& observation, Instant now);
    static std::string describe(const Observation& observation, double rate);

    RailSet& rails_;
    Signaller& signaller_;
    std::list<Observation> observations_;
    std::array<PortRate, max_rails> lately_ = {};
    std::array<double, max_rails> best_rates_ = {};
};

} // namespace moor::channel
