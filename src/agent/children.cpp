#include "agent/children.hpp"

#include "util/error.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

namespace moor::agent {

Children::Children(os::EventLoop& loop)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); // if SIGCHLD were ignored, the kernel would discard exit statuses
    signals_ = os::Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) {
        fail_system("cannot watch for child processes");
    }
    watch_ = loop.watch(signals_.get(), [this] { reap(); });
}

os::EventLoop::Registration Children::await(pid_t child, std::function<void(int)> on_exited)
{
    callbacks_[child] = std::move(on_exited);
    return os::EventLoop::Registration([this, child] { callbacks_.erase(child); });
}

// The child that SIGCHLD names is reaped first. It was the first to exit, so it is the one to blame for a
// failure, whereas waitpid(-1) returns the oldest child first.
void Children::reap()
{
    signalfd_siginfo signal = {};
    pid_t wanted = read(signals_.get(), &signal, sizeof signal) > 0 ? static_cast<pid_t>(signal.ssi_pid) : -1;
    while (true) {
        int status = 0;
        const pid_t child = waitpid(wanted, &status, WNOHANG);
        if (child <= 0 && wanted == -1) {
            return;
        }
        wanted = -1;
        if (const auto entry = callbacks_.extract(child)) {
            entry.mapped()(status);
        }
    }
}

} // namespace moor::agent
