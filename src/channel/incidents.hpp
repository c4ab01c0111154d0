// Decides what a pair does about a fault, and follows the incident until traffic flows again.
//
//   Fault                                      Response
//   lost data, or an error                     a new connection; the third in a row leaves the rail, if
//                                              another is in good order
//   silence                                    a new connection; if that is silent too, it leaves the rail
//   a slow path                                leaves the rail, if another should be faster
//   no progress, though the peer is running    ends the job, some time after MOOR_LINK_TIMEOUT
#pragma once

#include "channel/routes.hpp"

#include <optional>

namespace moor::channel {

class LinkKeeper;
class RailSet;
class Recovery;
struct Peer;

class Incidents {
public:
    class PeerState {
    private:
        friend Incidents;

        std::optional<PathEvent> unreported_; // about the first fault
        std::string last_error_;
        Instant slow_reported_at_ = {};

        // Since the last progress.
        int faults_ = 0;
        std::uint32_t progress_ = 0;
        Duration stuck_for_ = {};
        bool is_reported_stuck_ = false;
    };

    Incidents(RailSet& rails, LinkKeeper& links, Recovery& recovery)
        : rails_(rails), links_(links), recovery_(recovery)
    {
    }

    void on_fault(Peer& peer, const PathFault& fault, Instant now);
    void on_slow_path(Peer& peer, const PathFault& fault, double rate, Instant now);

    // An error during a repair, which only the report needs.
    static void note_error(Peer& peer, const std::string& text);

    // Other jobs have no relay. This throws a link::Fault if a repair that is needed gets no answer from one.
    void require_answer(const Peer& peer, Instant now) const;

    // Call it at every check, with the time since the last. Throws a link::Fault if the job must end.
    void follow(Instant now, Duration elapsed);

private:
    void open(Peer& peer, const PathFault& fault);
    bool follow(Peer& peer, Instant now, Duration elapsed);
    void report(Peer& peer, PathEvent event, PathEvent::Outcome outcome) const;
    bool has_other_rail(const Peer& peer, std::size_t rail, double least_speed, Instant now) const;
    Duration hold_time() const;
    [[noreturn]] void give_up(Peer& peer) const;

    RailSet& rails_;
    LinkKeeper& links_;
    Recovery& recovery_;
    std::vector<Peer*> open_;
};

} // namespace moor::channel
