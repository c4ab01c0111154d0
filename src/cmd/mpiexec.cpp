// mpiexec, also called mpirun. It is the job's hub, and starts the agent, which starts the ranks.
#include "base/error.hpp"
#include "base/log.hpp"
#include "boot/hub/hub.hpp"
#include "boot/launch.hpp"
#include "boot/socket.hpp"
#include "cmd/mpiexec_options.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <numeric>

using namespace moor;

namespace {

constexpr int usage_status = 2;

// Otherwise a socket would take the place of a closed stream, and the ranks would inherit it.
void open_standard_streams()
{
    Descriptor spare;
    do {
        spare.release();
        spare = Descriptor(open("/dev/null", O_RDWR));
    } while (spare && spare.get() <= STDERR_FILENO);
}

Descriptor catch_signals()
{
    sigset_t caught;
    sigemptyset(&caught);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
        sigaddset(&caught, number);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &caught, nullptr);
    Descriptor signals(signalfd(-1, &caught, SFD_CLOEXEC));
    if (!signals) {
        fail_system("cannot catch signals");
    }
    return signals;
}

class LocalJob {
public:
    explicit LocalJob(const cmd::MpiexecOptions& options)
    {
        boot::AgentBrief brief = {invitation_, invitation_.agent_socket(), boot::own_host_name(),
                                  std::vector<Rank>(options.ranks), options.ranks};
        std::iota(brief.ranks.begin(), brief.ranks.end(), 0);
        brief.environment = boot::own_environment();
        brief.tasks = boot::Tasks::own;
        brief.command = options.command;

        hub_.listen(boot::listen_at_name(invitation_.hub_socket()));
        prctl(PR_SET_CHILD_SUBREAPER, 1); // in case the agent is killed
        agent_ = boot::start_agent_as_child(brief, STDIN_FILENO, STDERR_FILENO, -1);
    }

    int run()
    {
        // Signals wait until the agent can be told of them, or has died.
        const boot::Process agent(agent_);
        boot::Loop::Registration agent_watch = loop_.watch(agent.descriptor(), [&] {
            agent_status_ = 0;
            waitpid(agent_, &*agent_status_, 0);
            agent_watch = {};
        });
        while (!agent_status_ && !hub_.has_agents()) {
            hub_.serve();
        }
        const auto signal_watch = loop_.watch(signals_.get(), [this] { pass_on_signal(); });
        while (!agent_status_ || hub_.has_agents()) {
            hub_.serve();
        }
        if (*agent_status_ != 0) {
            boot::end_children();
            hub_.end(1, "the job's agent " + boot::describe_ending(*agent_status_));
        }
        return hub_.ending() ? hub_.ending()->status : report_first_failure();
    }

private:
    void pass_on_signal()
    {
        signalfd_siginfo signal = {};
        if (read(signals_.get(), &signal, sizeof signal) <= 0) {
            return;
        }
        const int number = static_cast<int>(signal.ssi_signo);
        const bool came_from_terminal = signal.ssi_code == SI_KERNEL && number != SIGHUP;
        if (number == SIGINT && std::exchange(was_interrupted_, true)) {
            hub_.end(128 + SIGINT, "");
        } else if (number != SIGPIPE && !came_from_terminal) { // the terminal has told the ranks itself
            hub_.signal_tasks(number);
        }
    }

    // A rank that fails after MPI_Finalize, or that is not MPI at all, leaves the others to finish.
    int report_first_failure() const
    {
        const auto& task = hub_.first_failure();
        const int status = task ? task->wait_status.value_or(0) : 0;
        if (task && WIFSIGNALED(status) && WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGPIPE) {
            report(fmt::format("rank {} {}", task->rank, boot::describe_ending(status)));
        }
        return boot::exit_status_of(status);
    }

    Descriptor signals_ = catch_signals();
    boot::Invitation invitation_ = boot::Invitation::create();
    boot::Loop loop_;
    boot::Hub hub_{loop_, invitation_};
    pid_t agent_ = 0;
    std::optional<int> agent_status_;
    bool was_interrupted_ = false;
};

} // namespace

int main(int count, char** words)
{
    int failure_status = usage_status;
    try {
        const cmd::MpiexecOptions options = cmd::read_mpiexec_options(count, words);
        failure_status = 1;
        if (options.action == cmd::MpiexecOptions::Action::show_help) {
            fmt::print("{}", cmd::mpiexec_help);
        } else if (options.action == cmd::MpiexecOptions::Action::show_version) {
            fmt::print("mpiexec (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            open_standard_streams();
            return LocalJob(options).run();
        }
    } catch (const std::exception& error) {
        report(error.what());
        return failure_status;
    }
    return 0;
}
