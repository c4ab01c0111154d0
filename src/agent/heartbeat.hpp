// UDP heartbeats between agents. Each agent sends them to a few peers, and echoes those of any agent of its
// job.
#pragma once

#include "os/event_loop.hpp"
#include "rpc/health_messages.hpp"

#include <list>

namespace moor::agent {

// A path's silence is measured in heartbeats sent, not in time, so no path fails while this process is
// stopped.
class Heartbeat {
public:
    // Binds a UDP socket to `port` on each NIC. `on_change` is called when a path's state changes.
    Heartbeat(os::EventLoop& loop, std::uint64_t token, std::uint16_t port, std::function<void()> on_change);
    Heartbeat(const Heartbeat&) = delete;

    // Replaces the rail's paths. A path that was monitored before keeps its state.
    void add(const rpc::MonitorRail& request);
    std::vector<rpc::PathStatus> statuses() const;

private:
    struct NicSocket {
        plan::Nic nic;
        os::Descriptor socket = {};
        os::EventLoop::Registration watch = {};
    };

    struct MonitoredPath {
        rpc::PathStatus status;
        NicSocket* source;
        plan::FabricAddress target;
        int unanswered = 0;
    };

    void tick();
    void open(NicSocket& source);
    void read(const NicSocket& source);

    os::EventLoop& loop_;
    std::uint64_t token_;
    std::uint16_t port_;
    std::function<void()> on_change_;
    std::list<NicSocket> sockets_;
    std::map<std::uint32_t, MonitoredPath> paths_;
    std::uint32_t next_path_id_ = 0;
    int quick_ticks_left_ = 0;
    os::EventLoop::Registration timer_;
};

} // namespace moor::agent
