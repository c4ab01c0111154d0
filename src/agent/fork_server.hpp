// The agent's handle on a fork server: a process that a rank has started, and that starts daemons on request.
//
// An agent may have been started outside the ranks' container, so it runs nothing for them by itself. Probers
// and child jobs descend from a rank instead. They thus have its files, namespaces, cgroup and security
// context, whatever made those, and a rank cannot use its agent to leave them.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/daemons.hpp"
#include "rpc/fork_server_messages.hpp"

#include <set>

namespace moor::agent {

// The process ends, with all that it has started, when the last pointer to this object has gone.
class ForkServer : public std::enable_shared_from_this<ForkServer> {
public:
    using ExitHandler = std::function<void(const rpc::DaemonEnded&)>;

    // A daemon that the server runs. Destroying this stops the report of its exit, and does not kill it.
    class Child {
    public:
        Child(std::shared_ptr<ForkServer> server, ExitHandler on_exit);
        Child(const Child&) = delete;
        ~Child();

        void kill();

        // 0 until it has started, or if it is in a PID namespace that the agent cannot see.
        pid_t pid() const { return process_.id(); }

    private:
        friend class ForkServer;

        std::shared_ptr<ForkServer> server_;
        std::uint64_t id_;
        ExitHandler on_exit_;
        os::Process process_;
    };

    // `start_process` must have rpc::start_fork_server called with the socket, by the process `rank`.
    ForkServer(os::EventLoop& loop, pid_t rank, int run,
               const std::function<void(const os::Descriptor& socket)>& start_process);
    ForkServer(const ForkServer&) = delete;

    // The daemon gets the agent's CPUs. The handler may destroy the result.
    std::unique_ptr<Child> start(const rpc::Daemon& daemon, ExitHandler on_exit);

    // Ends the process now. Children that are still awaited, or are started later, are reported as lost.
    void stop();

    int run() const { return run_; }

    // Whether it sees other files than the agent does.
    bool is_in_container() const { return is_in_container_; }

private:
    void receive(const rpc::Frame& frame);
    void end_child(const rpc::DaemonEnded& end);
    void report_loss_later();

    os::EventLoop& loop_;
    int run_;
    bool is_in_container_;
    std::optional<rpc::AsyncConnection> connection_; // none once the process has gone
    std::map<std::uint64_t, Child*> children_;
    std::set<std::uint64_t> to_kill_; // once they have started
    std::uint64_t last_id_ = 0;
    os::EventLoop::Registration loss_timer_;
};

} // namespace moor::agent
