#include "mpiexec/job.hpp"

#include "hub/hub.hpp"
#include "mpiexec/exports.hpp"
#include "mpiexec/local_job.hpp"
#include "mpiexec/proxy_set.hpp"
#include "os/host.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/strings.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstring>

namespace moor::mpiexec {
namespace {

using namespace std::chrono_literals;

constexpr int timeout_status = 124; // as timeout(1) has it

// For ranks that catch Ctrl-C to put their affairs in order.
constexpr Duration time_after_interrupt = 5s;

// For the hosts to confirm that an ended job is gone.
constexpr Duration time_to_clear = 5s;

// Longer than an agent takes to start and to give up on the hub.
constexpr Duration time_to_meet_agents = 30s;

// For the reader of the output, after a signal or the timeout.
constexpr Duration time_for_last_output = 1s;

// With SIGTTIN blocked, reading the terminal from the background fails and does not stop mpiexec.
os::Descriptor catch_signals(bool has_other_hosts)
{
    sigset_t caught;
    sigemptyset(&caught);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
        sigaddset(&caught, number);
    }
    struct sigaction hangup = {};
    if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler == SIG_IGN) {
        sigdelset(&caught, SIGHUP); // nohup
    }
    if (has_other_hosts) {
        sigaddset(&caught, SIGTSTP);
        sigaddset(&caught, SIGTTIN);
    }
    sigprocmask(SIG_BLOCK, &caught, nullptr);
    os::Descriptor signals(signalfd(-1, &caught, SFD_CLOEXEC));
    if (!signals) {
        fail_system("cannot catch signals");
    }
    return signals;
}

void show_layout(const Layout& layout)
{
    std::vector<std::vector<std::string>> rows;
    for (const Host& host : layout.hosts) {
        rows.push_back({host.name, fold_numbers(host.ranks)});
    }
    report(fmt::format("the ranks on each host, in a universe of {}{}", layout.command.universe,
                       tabulate(rows)));
}

bool goes_by_srun(const Options& options, const Layout& layout)
{
    const auto outsider = std::ranges::find(layout.hosts, false, &Host::is_in_allocation);
    if (options.carrier == LaunchMethod::slurm && outsider != layout.hosts.end()) {
        fail("srun cannot reach {}, which is not a node of a Slurm allocation that mpiexec runs in\n"
             "  try: the names in SLURM_JOB_NODELIST, or -launcher ssh",
             outsider->name);
    }
    const bool may_be_srun = options.carrier_program.empty() || options.carrier_program.ends_with("srun");
    return options.carrier == LaunchMethod::slurm ||
           (options.carrier == LaunchMethod::automatic && may_be_srun && outsider == layout.hosts.end());
}

class Job {
public:
    Job(const Options& options, Layout layout);
    int run();

private:
    void start_here(JobSpec orders, const Host& host);
    void start_everywhere(ProxySet::Voyage voyage);
    bool is_running() const;
    void keep_time();
    void report_unmet_agents();
    void hear_signal();
    void lose_output(int error);
    void finish_output();
    int status();

    os::Descriptor signals_;
    rpc::HubContact invitation_ = rpc::HubContact::create();
    os::EventLoop loop_;
    hub::Hub hub_{loop_, invitation_};
    OutputMerger printer_;
    std::optional<LocalJob> outpost_; // for a job that is all on this host
    std::optional<ProxySet> fleet_;   // for any other
    bool has_outpost_ended_ = false;

    std::vector<os::EventLoop::Action>
        deliveries_; // of signals, which wait until every agent has started its tasks
    std::optional<os::EventLoop::Registration> interrupt_deadline_;
    bool is_in_a_hurry_ = false;
    bool has_lost_output_ = false;
    bool is_overdue_ = false;
    os::EventLoop::Registration timeout_;
    std::optional<os::EventLoop::Registration> meeting_deadline_;
    std::optional<os::EventLoop::Registration> clearing_deadline_;
};

bool is_all_here(const Layout& layout)
{
    return layout.hosts.size() == 1 && layout.hosts.front().is_here;
}

Job::Job(const Options& options, Layout layout)
    : signals_(catch_signals(!is_all_here(layout))),
      printer_(loop_, layout.command.streams, options.labels,
               {[this] { fleet_ ? fleet_->resume() : outpost_->resume(); },
                [this](int error) { lose_output(error); }})
{
    JobSpec orders = {{invitation_, "", "", {}, layout.size}, options.variables, working_folder()};
    rpc::AgentConfig& brief = orders.brief;
    brief.nodes = layout.hosts.size();
    brief.environment = options.exports_all ? os::own_environment() : basic_variables(os::own_environment());
    brief.task_parent = rpc::TaskParent::agent;
    brief.command = layout.command;

    if (!slurm::Allocation::from(os::own_environment()).job.empty()) {
        hub_.cancellation().count_late_signals();
    }
    hub_.listen(os::listen_abstract(invitation_.hub_socket()));
    if (is_all_here(layout)) {
        start_here(std::move(orders), layout.hosts.front());
    } else {
        const bool by_srun = goes_by_srun(options, layout);
        start_everywhere({std::move(layout.hosts),
                          std::move(orders),
                          by_srun,
                          options.carrier_program,
                          {},
                          options.is_verbose});
    }
    if (options.timeout > 0) {
        timeout_ = loop_.after(std::chrono::seconds(options.timeout), [this, seconds = options.timeout] {
            is_in_a_hurry_ = true;
            hub_.end(timeout_status, fmt::format("the job has been ended at its limit of {} s, which "
                                                 "MPIEXEC_TIMEOUT or -timeout has set",
                                                 seconds));
        });
    }
}

void Job::start_here(JobSpec orders, const Host& host)
{
    rpc::AgentConfig& brief = orders.brief;
    brief.socket = invitation_.agent_socket();
    brief.node_name = host.name;
    brief.ranks = host.ranks;
    os::set_variables(brief.environment, orders.settings);
    outpost_.emplace(loop_, brief, STDIN_FILENO,
                     LocalJob::Handlers{[this](const Output& output) { printer_.print(0, output); },
                                        [this] { return printer_.has_room(); },
                                        [this](const std::string& trouble) {
                                            has_outpost_ended_ = true;
                                            if (!trouble.empty()) {
                                                hub_.end_unless_cancelled({1, trouble});
                                            }
                                        }});
}

// The other hosts are given every address of this one, so its name need not resolve.
void Job::start_everywhere(ProxySet::Voyage voyage)
{
    rpc::AgentConfig& brief = voyage.orders.brief;
    os::Environment environment = brief.environment;
    os::set_variables(environment, voyage.orders.settings);
    voyage.ports = brief.network_options.policy(environment).ports.value_or(PortRange{});

    os::Descriptor listener = rpc::listen_in_port_range(voyage.ports);
    brief.hub_contact.port = os::port_of(listener);
    brief.hub_contact.addresses = os::own_addresses();
    hub_.listen(std::move(listener));
    fleet_.emplace(loop_, printer_, std::move(voyage), [this](const std::string& text) {
        hub_.have_all_agents_joined() ? hub_.end_unless_cancelled({1, text}) : hub_.end(1, text);
    });
}

bool Job::is_running() const
{
    return !is_overdue_ && (hub_.has_agents() ||
                            (fleet_ ? fleet_->has_wardens() || fleet_->has_couriers() : !has_outpost_ended_));
}

int Job::run()
{
    const auto signal_watch = loop_.watch(signals_.get(), [this] { hear_signal(); });
    while (is_running() || hub_.cancellation().is_pending()) {
        hub_.serve();
        keep_time();
    }
    report_unmet_agents();
    meeting_deadline_.reset();
    clearing_deadline_.reset();
    finish_output();
    return status();
}

void Job::keep_time()
{
    if (hub_.have_all_agents_joined()) {
        for (const os::EventLoop::Action& deliver : std::exchange(deliveries_, {})) {
            deliver();
        }
    } else if (!meeting_deadline_ && fleet_ && fleet_->has_gathered()) {
        meeting_deadline_ = loop_.after(time_to_meet_agents, [this] { report_unmet_agents(); });
    }
    // An ssh waits for whatever a login script has left running.
    const bool is_over = hub_.ending() || (fleet_ && fleet_->has_gathered() && !fleet_->has_wardens());
    if (!is_over || clearing_deadline_) {
        return;
    }
    if (fleet_ && !fleet_->has_gathered()) {
        fleet_->recall();
    }
    clearing_deadline_ = loop_.after(time_to_clear, [this] {
        is_overdue_ = true;
        if (fleet_ && fleet_->has_wardens()) {
            report(
                fmt::format("{} has not confirmed that the job is gone; its ranks end once it misses mpiexec",
                            fold_names(fleet_->busy_hosts())));
        }
    });
}

void Job::report_unmet_agents()
{
    if (!hub_.have_all_agents_joined()) {
        hub_.end(1, "not every host's agent has reached the job's hub\n"
                    "  likely cause: a firewall on mpiexec's host lets through only one of its two ports\n"
                    "  try: open a range of TCP ports there, and name it in MOOR_PORTS");
    }
}

void Job::hear_signal()
{
    signalfd_siginfo signal = {};
    if (read(signals_.get(), &signal, sizeof signal) <= 0 || signal.ssi_signo == SIGPIPE ||
        signal.ssi_signo == SIGTTIN) {
        return;
    }
    const int number = static_cast<int>(signal.ssi_signo);
    if (number == SIGTSTP) {
        hub_.signal_tasks(SIGSTOP);
        raise(SIGSTOP);
        hub_.signal_tasks(SIGCONT);
        return;
    }
    const bool is_fatal = number != SIGUSR1 && number != SIGUSR2;
    const bool came_from_terminal = signal.ssi_code == SI_KERNEL && number != SIGHUP;
    is_in_a_hurry_ = is_in_a_hurry_ || is_fatal;
    if (is_fatal) {
        hub_.cancellation().note_launcher_signal(number);
    }
    if ((number == SIGINT && interrupt_deadline_) ||
        (is_fatal && (!is_running() || (fleet_ && !fleet_->has_gathered())))) {
        hub_.end(128 + number, "");
    } else if (came_from_terminal && fleet_) {
        deliveries_.emplace_back([this, number] { fleet_->pass_on({number}); });
    } else if (!came_from_terminal ||
               !hub_.have_all_agents_joined()) { // or the terminal has told the ranks itself
        deliveries_.emplace_back([this, number] { hub_.signal_tasks(number); });
    }
    if (number == SIGINT && !interrupt_deadline_) {
        interrupt_deadline_ = loop_.after(time_after_interrupt, [this] {
            hub_.end(128 + SIGINT,
                     fmt::format("some ranks were still running {:.0f} s after Ctrl-C, and have been killed",
                                 seconds(time_after_interrupt)));
        });
    }
}

// A reader that has gone, as `head` does, ends the job as it would end any program.
void Job::lose_output(int error)
{
    if (error == EPIPE) {
        hub_.end(128 + SIGPIPE, "");
    } else if (error != EBADF && !std::exchange(has_lost_output_, true)) {
        report(fmt::format("cannot write the job's output: {}", std::strerror(error)));
    }
}

void Job::finish_output()
{
    printer_.finish();
    std::optional<os::EventLoop::Registration> deadline;
    for (bool gives_up = false; !printer_.is_idle() && !gives_up;) {
        if (is_in_a_hurry_ && !deadline) {
            deadline = loop_.after(time_for_last_output, [&] { gives_up = true; });
        }
        hub_.serve();
    }
}

// A rank that fails after MPI_Finalize, or that is not MPI at all, leaves the others to finish.
int Job::status()
{
    if (hub_.ending()) {
        return hub_.ending()->status;
    }
    const auto& task = hub_.first_failure();
    const int status = task ? task->wait_status.value_or(0) : 0;
    if (task && WIFSIGNALED(status) && WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGPIPE) {
        report(hub_.cancellation()
                   .explain_signal(WTERMSIG(status))
                   .value_or(fmt::format("rank {} {}", task->rank, os::describe_wait_status(status))));
    }
    return status == 0 && has_lost_output_ ? 1 : os::exit_status_of(status);
}

} // namespace

LaunchContext look_around(const Options& options, const os::Environment& environment)
{
    LaunchContext found = {os::own_host_name()};
    found.own_slurm_name = slurm::Allocation::from(environment).node_name;
    found.own_slots = slurm::default_universe({}, 1);
    found.slurm_hosts = hosts::slurm_hosts(environment);

    const AppContext& first = options.segments.front();
    const auto has_own = [](const AppContext& segment) { return !segment.own_hosts.empty(); };
    const bool names_all = !first.hosts.empty() || std::ranges::all_of(options.segments, has_own);
    if (!names_all) {
        found.file_hosts = hosts::hosts_from_file_variable(environment);
    }
    if (options.segments.size() > 1 || names_all || !found.file_hosts.empty()) {
        found.own_addresses = os::own_addresses();
    }
    return found;
}

int run_job(const Options& options, Layout layout)
{
    if (options.is_verbose) {
        show_layout(layout);
    }
    layout.command.streams = OutputMerger::streams_for_tasks();
    layout.command.uses_ssh = options.carrier == LaunchMethod::ssh;
    layout.command.launch_program = options.carrier_program;
    return Job(options, std::move(layout)).run();
}

} // namespace moor::mpiexec
