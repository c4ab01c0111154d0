// Tells a dead path from a busy peer where the peer is of another job, so that no hub knows both ends.
//
// It knocks at the port that the other job keeps for probes. Nothing listens there, so its node's kernel
// refuses, which shows that the path works. A firewall may drop knocks and pass the provider's traffic, so
// silence counts only where a knock has been answered before.
#pragma once

#include "channel/channel.hpp"
#include "os/socket.hpp"
#include "os/tcp_probe.hpp"

#include <map>

namespace moor::runtime {

class InterJobMonitor {
public:
    struct Path {
        PeerId peer = {};
        std::uint64_t site = 0;
        plan::FabricAddress target;
        plan::FabricAddress source;
        bool needs_tcp = false; // for the provider's own traffic
    };

    InterJobMonitor(channel::Channel& channel, Duration link_timeout);

    // For a peer that has just been introduced, and for one to which traffic is stuck.
    void greet(const Path& path);
    void doubt(const Path& path);

    // Call it a few times a second while waiting. Gives a peer whose path is dead.
    std::optional<PeerId> patrol();

    Duration patience() const { return patience_; }

private:
    struct Watch {
        os::TcpProbe knocker;
        bool needs_tcp = false;
        std::optional<PeerId> peer = {}; // none for a greeting
        std::uint32_t progress = 0;
        Duration silence = {};
    };

    bool is_still_stuck(const Watch& watch) const;
    bool would_answer(std::uint64_t site, const Watch& watch) const;

    channel::Channel& channel_;
    Duration patience_;
    std::map<std::uint64_t, Watch> watches_; // by site
    std::map<std::uint64_t, bool> answers_;  // whether a site has ever given one
    Instant last_patrol_ = {};
};

} // namespace moor::runtime
