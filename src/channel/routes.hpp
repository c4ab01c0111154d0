// What a channel with several rails needs from the job around it.
//
// The job counts *epochs*. In each, a rank has one fixed set of links, and a fixed route to every peer. An
// epoch is announced on all nodes before it begins on any, so no link of an earlier one is in use by then.
#pragma once

#include "link/link.hpp"

#include <atomic>
#include <exception>
#include <memory>
#include <optional>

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

    // Makes the calls below speak of the latest epoch that has begun, and gives its number.
    virtual std::uint32_t update_generation() = 0;

    virtual std::size_t rail_count() const = 0;
    virtual std::unique_ptr<link::Link> open(std::size_t rail) = 0; // null if the rail is not in use
    virtual bool carries_packets(std::size_t rail) const = 0;       // from any peer
    virtual Route route_to(PeerId peer) const = 0;

    // A packet that was made for the first rail may be sent again on any other.
    virtual Bytes max_packet() const { return INT64_MAX; }

    // The job answers either with a new epoch, or by ending. A loss shows no fault in the rail itself.
    virtual void report_fault(std::size_t rail, const std::exception& fault) = 0;
    virtual void report_loss(std::size_t rail, PeerId peer) = 0;

    // There must be no further epoch: this rank has peers that would not hear of it.
    virtual void freeze() = 0;
};

} // namespace moor::channel
