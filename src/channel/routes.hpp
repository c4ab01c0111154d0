// What a channel with several rails needs from the job around it.
//
// The job counts *generations*. Within one, a rank has a fixed set of links and a fixed route to every peer.
// The hub announces a generation to all nodes, which halts their ranks, and begins it when they have all
// confirmed or a timeout has passed.
#pragma once

#include "link/link.hpp"

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>

namespace moor::channel {

// Rails have the same numbers at both ends.
struct Route {
    std::uint8_t rail = 0;        // for packets
    std::uint32_t bulk_rails = 1; // a bit for each rail that bulk data may take; `rail` is among them
};

class Routes {
public:
    virtual ~Routes() = default;

    virtual const std::atomic<std::uint32_t>& announced_generation() const = 0;

    // Switches the calls below to the latest generation that has begun, and returns its number.
    virtual std::uint32_t update_generation() = 0;

    virtual std::size_t rail_count() const = 0;
    virtual std::unique_ptr<link::Link> open(std::size_t rail) = 0; // null if the rail is not in use
    virtual bool carries_packets(std::size_t rail) const = 0;       // from any peer
    virtual Route route_to(PeerId peer) const = 0;

    // The limit of all rails together, since a packet that was made for one may be replayed on any other.
    virtual Bytes max_packet() const { return INT64_MAX; }

    // The job responds with a new generation, or by ending. A loss does not show that the rail is faulty.
    virtual void report_fault(std::size_t rail, const std::exception& fault) = 0;
    virtual void report_loss(std::size_t rail, PeerId peer) = 0;

    // Forbids further generations, because this rank has peers in other jobs that would not learn of them.
    virtual void freeze() = 0;
};

} // namespace moor::channel
