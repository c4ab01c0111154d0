// The paths about which ranks have lately reported one outcome, and the NIC ports that those paths point to.
// It does no I/O and reads no clock: times are those of HealthMonitor::elapsed.
#pragma once

#include "rpc/failover_messages.hpp"

#include <functional>
#include <map>
#include <set>
#include <vector>

namespace moor::hub {

// A port, with one path of it or with several that have it in common.
struct PathFault {
    plan::NicPort port;
    rpc::PathEvent event; // about one of those paths
    std::size_t paths = 1;

    bool is_located() const { return paths > 1; }
    std::optional<plan::NicPort> other_end() const
    {
        return event.port == port ? event.peer_port : event.port;
    }
};

class PathEvidence {
public:
    using PortTest = std::function<bool(const plan::NicPort&)>;

    // Reports that are less than this apart may describe one fault.
    static constexpr Duration lifetime = std::chrono::seconds(60);

    // Either end's report is about the same path.
    void add(const rpc::PathEvent& event, Duration now);

    // Drops the paths with such a port at either end.
    void forget(const PortTest& is_explained);
    void forget_unread(const PortTest& is_explained);

    // The ports that are at fault: each has paths to two or more ports that have fewer such paths themselves.
    // So a healthy port is not blamed for its paths to several bad ones that have failed others too.
    std::vector<PathFault> common_ports(Duration now) const;

    // The paths that have been reported since the last `take_unread`.
    std::vector<rpc::PathEvent> unread() const;

    struct Unread {
        std::vector<PathFault> faults; // each path is in one
        bool is_news = false;          // some path was never named, and has no end that was named lately
    };

    // The paths count as named from now on.
    Unread take_unread(Duration now);

    // The ends of the named paths that have been reported lately.
    std::set<plan::NicPort> named_ports(Duration now) const;

private:
    struct Entry {
        rpc::PathEvent event;
        Duration reported_at = {};
        bool is_unread = false;
        bool is_named = false;
    };

    std::map<plan::PortPair, Entry> paths_; // with the lower port first
};

} // namespace moor::hub
