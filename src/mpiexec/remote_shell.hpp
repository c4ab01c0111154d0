// The child process that starts proxies: ssh for one host, srun for many, or the proxy itself for this host.
#pragma once

#include "mpiexec/messages.hpp"
#include "mpiexec/proxy_steps.hpp"
#include "os/event_loop.hpp"

namespace moor::mpiexec {

// Each returns a command that runs this installation's proxy. A `program` that is not empty replaces ssh or
// srun.
std::vector<std::string> local_proxy_command();
std::vector<std::string> ssh_proxy_command(const std::string& program, const std::string& host);
std::vector<std::string> srun_proxy_command(const std::string& program, const ProxyStep& step);

// The child runs in its own session, so Ctrl-C does not kill it before the ranks, and it cannot prompt for a
// password. It gets SIGTERM if this process dies.
class RemoteShell {
public:
    RemoteShell(os::EventLoop& loop, const std::vector<std::string>& command,
                const os::Environment& environment, const ProxyConfig& proxy_config,
                std::function<void(const RemoteShell&)> on_exited);
    RemoteShell(const RemoteShell&) = delete;
    ~RemoteShell();

    // Sends SIGTERM to the child's process group.
    void cancel() const;

    bool has_ended() const { return wait_status_.has_value(); }

    // For error messages: "ssh exited with status 255", followed by the last lines of its output.
    std::string describe() const;

private:
    std::string name_;
    os::Descriptor output_; // a memfd with its stdout and stderr, shown only after a failure
    pid_t pid_ = 0;
    os::Process process_;
    os::EventLoop::Registration watch_;
    std::optional<int> wait_status_;
};

} // namespace moor::mpiexec
