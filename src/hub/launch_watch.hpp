// Tells a node that Slurm has yet to launch from one whose agent will never reach the hub.
//
// Both are silent, and a prolog can take minutes. So while agents are missing, this asks sstat on which nodes
// the step is running. Once that is all of them, the missing agents get the time that they dial for.
#pragma once

#include "os/event_loop.hpp"
#include "os/process.hpp"
#include "rpc/messages.hpp"

namespace moor::hub {

class LaunchWatch {
public:
    // `hello` is any agent's. The handler may destroy this object.
    LaunchWatch(os::EventLoop& loop, const std::string& sstat, const rpc::Hello& hello,
                std::function<void()> on_agents_lost);
    LaunchWatch(const LaunchWatch&) = delete;
    ~LaunchWatch();

private:
    void ask();
    void on_answer();

    os::EventLoop& loop_;
    std::vector<std::string> command_;
    std::uint32_t nodes_;
    std::function<void()> on_agents_lost_;
    Duration interval_;
    os::Descriptor output_;
    os::Process sstat_;
    os::EventLoop::Registration next_;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::hub
