// What a channel needs from the job around it in order to repair its paths.
#pragma once

#include "link/link.hpp"
#include "util/clock.hpp"
#include "util/codec.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace moor::channel {

// Within a job, rails have the same numbers at both ends. A route to another job has only one.
struct Route {
    std::uint8_t rail = 0;        // for packets
    std::uint32_t bulk_rails = 1; // a bit for each rail that bulk data may take; `rail` is among them

    bool has(std::size_t number) const { return (bulk_rails >> number & 1) != 0; }
};

// What a process of another job needs in order to find its own rail to the same network. All are hashes.
struct NetworkName {
    std::uint32_t provider = 0; // 0 if other jobs cannot use the rail
    std::uint32_t subnet = 0;
    std::uint32_t interface = 0;

    void fields(auto& visit) { visit.all(provider, subnet, interface); }
};

// This rank's NIC on one rail.
struct RailInfo {
    enum class Advice : std::uint8_t {
        use,
        unproved,
        avoid,
        no_nic
    }; // a rail to avoid is still a last resort

    Advice advice = Advice::use;
    std::uint8_t tier = 0;       // a pair uses all the rails of the lowest tier that works
    std::uint8_t nic = 0;        // among the node's on that network; advice may change it
    bool is_active = true;       // its link stays open while no peer needs it
    bool carries_packets = true; // or else only stripes, unless no other rail is left
    bool is_home = false;        // the nearest NIC
    double speed = 0;            // bytes a second; 0 if unknown
    NetworkName network = {};
};

// Why a pair has had to repair its path.
struct PathFault {
    enum class Cause : std::uint8_t { lost, silent, error, slow };

    Cause cause = Cause::lost;
    std::uint8_t rail = 0;
    std::string detail = {};
};

struct PathEvent {
    enum class Outcome : std::uint8_t { reconnected, left, stayed, stuck };

    PeerId peer = {};
    PathFault fault;
    Outcome outcome = Outcome::reconnected;
    std::uint8_t nic = 0;                      // at this end of the faulty path
    std::optional<std::uint8_t> peer_nic = {}; // if the peer has said
    std::uint8_t new_rail = 0;
};

class Routes {
public:
    virtual ~Routes() = default;

    // Takes the job's latest advice, and returns whether `rails` has changed.
    virtual bool update() = 0;
    virtual std::span<const RailInfo> rails() const = 0;

    // It holds for the first links of both ends, so the two need not agree on it.
    virtual Route first_route(PeerId peer) const = 0;

    // The limit of all rails together, since a packet that was made for one may be replayed on any other.
    virtual Bytes max_packet() const { return INT64_MAX; }

    // Unless a link has TCP connections, it must get an address that no earlier one had.
    virtual std::unique_ptr<link::Link> open(std::size_t rail) = 0;
    virtual void close(std::size_t /*rail*/, std::unique_ptr<link::Link> /*link*/, bool /*will_reopen*/) {}

    // All that the rail's NIC port has carried for this node, or 0 if that is unknown.
    virtual std::uint64_t port_bytes(std::size_t /*rail*/) const { return 0; }

    // Datagrams that do not go through the links. Any may be lost. The relay is slower, and needs no network
    // that the two processes share.
    enum class Way : std::uint8_t { nearest_rail, all_rails, relay };
    virtual void send_signal(PeerId to, Way way, const Encoded& signal) = 0;
    virtual std::optional<Encoded> receive_signal() = 0;

    virtual void report(const PathEvent& event) = 0;
    virtual std::string describe(PeerId peer) const = 0;
    virtual Duration link_timeout() const = 0;
};

} // namespace moor::channel
