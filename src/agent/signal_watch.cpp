#include "agent/signal_watch.hpp"

#include "rpc/messages.hpp"
#include "util/error.hpp"

#include <sys/signalfd.h>

#include <csignal>

namespace moor::agent {

// An agent starts with all signals blocked.
SignalWatch::SignalWatch(os::EventLoop& loop, rpc::HubConnection& hub) : hub_(hub)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGINT);
    signals_ = os::Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) {
        fail_system("cannot watch for signals");
    }
    watch_ = loop.watch(signals_.get(), [this] { report_pending(); });
}

void SignalWatch::report_pending()
{
    if (signalfd_siginfo signal = {}; read(signals_.get(), &signal, sizeof signal) > 0) {
        hub_.send(rpc::Signal{static_cast<int>(signal.ssi_signo)});
    }
}

} // namespace moor::agent
