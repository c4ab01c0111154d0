// Datagrams that agents send to a few partners, and echo for any agent of their job.
#pragma once

#include "os/event_loop.hpp"
#include "rpc/health_messages.hpp"

#include <list>

namespace moor::agent {

// Beats are counted, not timed, so none is missed while this process is stopped.
class Heartbeat {
public:
    // All its sockets are UDP, at that port.
    Heartbeat(os::EventLoop& loop, std::uint64_t token, std::uint16_t port, std::function<void()> changed);
    Heartbeat(const Heartbeat&) = delete;

    void add(const rpc::MonitorRail& watch);
    std::vector<rpc::PathStatus> beats() const;

private:
    struct Post {
        plan::Nic lane;
        os::Descriptor socket = {};
        os::EventLoop::Registration watch = {};
    };

    struct Thread {
        rpc::PathStatus beat;
        Post* post;
        plan::FabricAddress target;
        int unanswered = 0;
    };

    void tick();
    void open(Post& post);
    void read(const Post& post);

    os::EventLoop& loop_;
    std::uint64_t token_;
    std::uint16_t port_;
    std::function<void()> changed_;
    std::list<Post> posts_;
    std::map<std::uint32_t, Thread> threads_;
    std::uint32_t next_number_ = 0;
    int quick_ticks_left_ = 0;
    os::EventLoop::Registration timer_;
};

} // namespace moor::agent
