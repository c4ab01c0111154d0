// Distinguishes a dead path from a busy peer when the peer is in another job, so that no hub knows both ends.
//
// The monitor starts TCP connections to the other job's probe port. Nothing listens there, so that node's
// kernel refuses them, which shows that the path works. A firewall may drop these probes and still pass the
// provider's traffic. So silence counts as a fault only where a probe has been answered before.
#pragma once

#include "channel/channel.hpp"
#include "os/tcp_probe.hpp"
#include "plan/rail.hpp"

#include <map>

namespace moor::runtime {

class InterJobMonitor {
public:
    struct Path {
        PeerId peer = {};
        std::uint64_t host_id = 0;
        plan::FabricAddress target;
        plan::FabricAddress source;
        bool needs_tcp = false; // for the provider's own traffic
    };

    InterJobMonitor(channel::Channel& channel, Duration link_timeout);

    // `test_path` finds out whether a newly connected peer's host answers probes. `suspect_path` is for a
    // peer to which traffic has stalled.
    void test_path(const Path& path);
    void suspect_path(const Path& path);

    // Call it a few times a second while waiting. Returns a peer whose path is dead.
    std::optional<PeerId> poll();

    Duration timeout() const { return timeout_; }

private:
    struct PathCheck {
        os::TcpProbe probe;
        bool needs_tcp = false;
        std::optional<PeerId> peer = {}; // none for test_path
        std::uint32_t stall_mark = 0;
        Duration silence = {};
    };

    bool would_answer(std::uint64_t host_id, const PathCheck& check) const;

    channel::Channel& channel_;
    Duration timeout_;
    std::map<std::uint64_t, PathCheck> checks_;  // by host id
    std::map<std::uint64_t, bool> has_answered_; // by host id
    Instant last_poll_ = {};
};

} // namespace moor::runtime
