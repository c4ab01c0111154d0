// Looks after a channel's paths, on the clock. Each *check* runs its parts in turn:
//
//   Signaller    what peers say without using the path
//   StallCheck   paths that lose data or fall silent
//   RateCheck    paths that are far too slow
//   Incidents    what to do about those, and the reports
//   Recovery     new connections and new routes
//
// A *tick* is a check of every peer. Checks come in between only while some path is in doubt.
#pragma once

#include "channel/incidents.hpp"
#include "channel/open_transfers.hpp"
#include "channel/rail_set.hpp"
#include "channel/rate_check.hpp"
#include "channel/recovery.hpp"
#include "channel/signaller.hpp"
#include "channel/stall_check.hpp"

#include <atomic>

namespace moor::channel {

class PathMonitor {
public:
    struct Parts {
        Client& client;
        link::Listener& listener;
        PeerTable& peers;
        RailSet& rails;
        ReliableStream& stream;
        BulkSender& sender;
        BulkReceiver& receiver;
        Rma& rma;
        std::function<Peer&(PeerId)> find_peer;
        std::function<bool()> poll_links;
    };

    PathMonitor(Rank rank, Parts parts);

    void start(); // once the RailSet has started
    void add(Peer& peer);

    // Returns whether anything was delivered. Throws a link::Fault if the job must end.
    bool check(Instant now);

    bool is_hearing_peers() const { return now_ - heard_at_ < std::chrono::seconds(2); }

    // Any thread may call it, without the lock.
    Instant next_check() const { return next_check_.load(std::memory_order_relaxed); }

private:
    bool hear_peers();
    void take_advice();
    void on_link_fault(const RailSet::Fault& fault);
    void tick();
    void judge(Peer& peer);
    bool has_better_route(const Peer& peer) const;

    Parts parts_;
    RailSet& rails_;
    OpenTransfers transfers_;
    LinkKeeper links_;
    Signaller signaller_;
    StallCheck stalls_;
    RateCheck rates_;
    Recovery recovery_;
    Incidents incidents_;

    // It leaves out the time for which this process did not run.
    Instant now_ = Instant(std::chrono::hours(24));
    Instant last_check_ = {};
    Instant next_tick_ = {};
    Instant heard_at_ = {};
    std::atomic<Instant> next_check_ = Instant();

    std::vector<Peer*> urgent_;
    std::array<std::uint32_t, max_rails> first_penalties_ = {};
};

} // namespace moor::channel
