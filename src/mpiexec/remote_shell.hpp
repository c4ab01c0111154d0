// A process that takes wardens to their hosts: an ssh for one, an srun for many, or the warden itself here.
#pragma once

#include "mpiexec/messages.hpp"
#include "mpiexec/proxy_steps.hpp"
#include "os/event_loop.hpp"

namespace moor::mpiexec {

// Each gives a command that runs this installation's warden. `program` replaces the usual one.
std::vector<std::string> warden_here();
std::vector<std::string> warden_by_ssh(const std::string& program, const std::string& host);
std::vector<std::string> wardens_by_srun(const std::string& program, const ProxyStep& step);

// It is in a session of its own, so Ctrl-C does not end it before the ranks, and it cannot ask for a
// password. It ends with this process.
class RemoteShell {
public:
    RemoteShell(os::EventLoop& loop, const std::vector<std::string>& command,
                const os::Environment& environment, const ProxyConfig& summons,
                std::function<void(const RemoteShell&)> ended);
    RemoteShell(const RemoteShell&) = delete;
    ~RemoteShell();

    // Asks it to end.
    void recall() const;

    bool has_ended() const { return wait_status_.has_value(); }

    // "ssh exited with status 255", and the last that it printed as further lines.
    std::string account() const;

private:
    std::string name_;
    os::Descriptor words_; // its output, which a healthy job does not show
    pid_t id_ = 0;
    os::Process process_;
    os::EventLoop::Registration watch_;
    std::optional<int> wait_status_;
};

} // namespace moor::mpiexec
