// Repairs the path between two processes, which agree on each step by Signals. Nobody else takes part.
//
// A pair counts *generations*, each with one route. Either end may begin the next at any time, and the other
// follows. Packets, keys and stripe requests of an earlier generation are ignored.
//
//   Step        This end                                                 It goes on once
//   draining    sends nothing on its links, and offers its rails. With   no link holds memory for the pair,
//               both offers it chooses the route, resets the old TCP     and the new route's links are open
//               connections, and cancels its receives
//   ready       gives its addresses on the new route                     the peer is ready too
//   committed   sends probes, and after a reply its unacked packets. It asks for missing stripes again.
//
// A link that does not let go of memory is closed; see link_keeper.hpp. So is the link of an RMA target whose
// origin has had to abort a write, before it commits. Timeouts decide only when to do these things. Nothing
// is taken to have ended because time has passed.
#pragma once

#include "channel/link_keeper.hpp"
#include "channel/rail_record.hpp"
#include "channel/route_choice.hpp"

#include <vector>

namespace moor::channel {

class PeerTable;
class ReliableStream;
class Rma;
class Signaller;
struct Peer;

class Recovery {
public:
    class PeerState {
    public:
        RailRecord record;

        // Of the present route.
        std::pair<link::Address, link::Address> addresses; // for packets: this end's, and the peer's
        std::uint8_t peer_rail(std::size_t rail) const { return committed_.peer_rails[rail]; }
        Instant began_at() const { return began_at_; } // of the latest repair
        Instant committed_at() const { return committed_at_; }
        bool has_kept_connection(std::size_t rail) const { return (kept_rails_ >> rail & 1) != 0; }

    private:
        friend Recovery;

        using Links = std::pair<std::uint32_t, std::uint32_t>; // by number: this end's, and the peer's

        RouteChoice committed_;
        Instant committed_at_ = {};
        std::uint32_t kept_rails_ = 0; // a bit for each that has kept a connection that had worked
        std::array<std::uint32_t, max_rails> used_links_ = {}; // by number, at this end
        std::array<std::uint32_t, max_rails> peer_links_ = {};
        std::array<std::optional<Links>, max_rails> faulty_ = {};

        // Of the repair under way.
        Instant began_at_ = {};
        Instant chosen_at_ = {};
        std::optional<RouteChoice> next_;
        bool has_reset_ = false;
        int failed_handshakes_ = 0; // in a row
    };

    Recovery(Rank rank, PeerTable& peers, RailSet& rails, LinkKeeper& links, ReliableStream& stream,
             OpenTransfers& transfers, Rma& rma, Signaller& signaller, link::Listener& listener);

    // These only suspend the stream, and leave the rest to `advance`.
    void begin(Peer& peer, Instant now);
    void begin_after_fault(Peer& peer, std::size_t rail, Instant now);
    void on_signal(Peer& peer, Instant now);

    // Takes every pair off the link, and then closes it.
    void retire(std::size_t rail, Instant now);

    std::vector<Peer*> advance(Instant now); // returns the peers that have a new route

    // Closes the links that no pair needs, and retires those that old routes have clogged.
    void tidy_links(Instant now);

    // Whether some repair may be about to take its next step.
    bool is_busy(Instant now) const;

    std::uint32_t penalty_of(const Peer& peer, std::size_t rail, Instant now) const;

private:
    void enter(Peer& peer, std::uint32_t generation, Instant now);
    Offers offers_of(Peer& peer) const;
    void make_due_offers(Instant now);
    void make_offers(Peer& peer, Instant now);
    bool has_faulty_connection(const Peer& peer, std::size_t rail) const;
    std::uint16_t troubled_share(std::size_t rail, Instant now);
    void advance(Peer& peer, Instant now);
    void choose(Peer& peer, Instant now);
    bool try_release_old_route(Peer& peer, Instant now);
    bool try_open_new_route(Peer& peer, Instant now);
    bool try_fence(Peer& peer, Instant now);
    void commit(Peer& peer, Instant now);
    void retire_all(std::uint32_t rails, Instant now);
    void close_retired_links(Instant now);

    Rank rank_;
    PeerTable& peers_;
    RailSet& rails_;
    LinkKeeper& links_;
    ReliableStream& stream_;
    OpenTransfers& transfers_;
    Rma& rma_;
    Signaller& signaller_;
    link::Listener& listener_;
    std::vector<Peer*> repairing_;
    std::optional<Instant> unclog_at_;
    std::array<std::optional<std::uint16_t>, max_rails> troubled_shares_ = {}; // within one `advance`
};

} // namespace moor::channel
