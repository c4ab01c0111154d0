#include "mpiexec/job.hpp"

#include "hub/hub.hpp"
#include "mpiexec/env_forwarding.hpp"
#include "mpiexec/local_job.hpp"
#include "mpiexec/proxy_set.hpp"
#include "os/host.hpp"
#include "os/port_lock.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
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

constexpr int timeout_status = 124; // the same as timeout(1)

// How long ranks that catch Ctrl-C have to clean up.
constexpr Duration interrupt_grace_period = 5s;

// How long the proxies have to confirm that an ended job is gone.
constexpr Duration shutdown_timeout = 5s;

// Longer than an agent takes to start and to give up on the hub.
constexpr Duration agent_join_timeout = 30s;

// How long to wait for the output's reader after a fatal signal or the job's timeout.
constexpr Duration final_output_timeout = 1s;

// With SIGTTIN blocked, reading the terminal from the background fails and does not stop mpiexec.
os::Descriptor catch_signals(bool has_other_hosts)
{
    sigset_t caught;
    sigemptyset(&caught);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
        sigaddset(&caught, number);
    }
    struct sigaction sighup_action = {};
    if (sigaction(SIGHUP, nullptr, &sighup_action) == 0 && sighup_action.sa_handler == SIG_IGN) {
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

bool uses_srun(const Options& options, const Layout& layout)
{
    const auto outsider = std::ranges::find(layout.hosts, false, &Host::is_in_allocation);
    if (options.launch_method == LaunchMethod::slurm && outsider != layout.hosts.end()) {
        fail("srun cannot reach {}, which is not a node of a Slurm allocation that mpiexec runs in\n"
             "  try: the names in SLURM_JOB_NODELIST, or -launcher ssh",
             outsider->name);
    }
    const bool may_be_srun = options.launch_program.empty() || options.launch_program.ends_with("srun");
    return options.launch_method == LaunchMethod::slurm ||
           (options.launch_method == LaunchMethod::automatic && may_be_srun &&
            outsider == layout.hosts.end());
}

class Job {
public:
    Job(const Options& options, Layout layout);
    int run();

private:
    void start_local(JobSpec spec, const Host& host);
    void start_proxies(ProxySet::Launch launch);
    bool is_running() const;
    void check_progress();
    void report_missing_agents();
    void on_signal();
    void on_write_error(int error);
    void finish_output();
    int status();

    os::Descriptor signals_;
    rpc::HubContact hub_contact_ = rpc::HubContact::create();
    os::EventLoop loop_;
    hub::Hub hub_{loop_, hub_contact_};
    OutputMerger merger_;
    std::optional<LocalJob> local_job_; // if all ranks are on this host
    std::optional<ProxySet> proxies_;   // otherwise
    bool has_local_job_ended_ = false;

    // Signals are delivered only when every agent has started its tasks.
    std::vector<os::EventLoop::Action> pending_signals_;
    std::optional<os::EventLoop::Registration> interrupt_deadline_;
    bool limits_final_output_ = false;
    bool has_lost_output_ = false;
    bool is_overdue_ = false;
    os::EventLoop::Registration timeout_;
    std::optional<os::EventLoop::Registration> join_deadline_;
    std::optional<os::EventLoop::Registration> shutdown_deadline_;
};

bool is_local_only(const Layout& layout)
{
    return layout.hosts.size() == 1 && layout.hosts.front().is_here;
}

Job::Job(const Options& options, Layout layout)
    : signals_(catch_signals(!is_local_only(layout))),
      merger_(loop_, layout.command.streams, options.labels,
              {[this] { proxies_ ? proxies_->resume() : local_job_->resume(); },
               [this](int error) { on_write_error(error); }})
{
    JobSpec spec = {{hub_contact_, "", "", {}, layout.size}, options.variables, working_folder()};
    rpc::AgentConfig& config = spec.agent_config;
    config.nodes = layout.hosts.size();
    config.environment = options.exports_all ? os::own_environment() : basic_variables(os::own_environment());
    config.task_parent = rpc::TaskParent::agent;
    config.command = layout.command;

    if (!slurm::Allocation::from(os::own_environment()).job.empty()) {
        hub_.cancellation().count_late_signals();
    }
    hub_.listen(os::listen_abstract(hub_contact_.hub_socket()));
    if (is_local_only(layout)) {
        start_local(std::move(spec), layout.hosts.front());
    } else {
        const bool by_srun = uses_srun(options, layout);
        start_proxies({std::move(layout.hosts),
                       std::move(spec),
                       by_srun,
                       options.launch_program,
                       {},
                       options.is_verbose});
    }
    if (options.timeout > 0) {
        timeout_ = loop_.after(std::chrono::seconds(options.timeout), [this, seconds = options.timeout] {
            limits_final_output_ = true;
            hub_.end(timeout_status, fmt::format("the job has been ended at its limit of {} s, which "
                                                 "MPIEXEC_TIMEOUT or -timeout has set",
                                                 seconds));
        });
    }
}

void Job::start_local(JobSpec spec, const Host& host)
{
    rpc::AgentConfig& config = spec.agent_config;
    config.socket = hub_contact_.agent_socket();
    config.node_name = host.name;
    config.ranks = host.ranks;
    os::set_variables(config.environment, spec.settings);
    local_job_.emplace(loop_, config, STDIN_FILENO,
                       LocalJob::Handlers{[this](const Output& output) { merger_.print(0, output); },
                                          [this] { return merger_.has_room(); },
                                          [this](const std::string& error) {
                                              has_local_job_ended_ = true;
                                              if (!error.empty()) {
                                                  hub_.end_unless_cancelled({1, error});
                                              }
                                          }});
}

// The other hosts get all of this host's addresses, so its name need not resolve there.
void Job::start_proxies(ProxySet::Launch launch)
{
    rpc::AgentConfig& config = launch.spec.agent_config;
    os::Environment environment = config.environment;
    os::set_variables(environment, launch.spec.settings);
    launch.ports = config.network_options.policy(environment).ports.value_or(PortRange{});

    os::Descriptor listener = os::listen_in_port_range(launch.ports);
    config.hub_contact.port = os::port_of(listener);
    config.hub_contact.addresses = os::own_addresses();
    hub_.listen(std::move(listener));
    proxies_.emplace(loop_, merger_, std::move(launch), [this](const std::string& text) {
        hub_.have_all_agents_joined() ? hub_.end_unless_cancelled({1, text}) : hub_.end(1, text);
    });
}

bool Job::is_running() const
{
    return !is_overdue_ &&
           (hub_.has_agents() ||
            (proxies_ ? proxies_->has_proxies() || proxies_->has_remote_shells() : !has_local_job_ended_));
}

int Job::run()
{
    const auto signal_watch = loop_.watch(signals_.get(), [this] { on_signal(); });
    while (is_running() || hub_.cancellation().is_pending()) {
        hub_.serve();
        check_progress();
    }
    report_missing_agents();
    join_deadline_.reset();
    shutdown_deadline_.reset();
    finish_output();
    return status();
}

void Job::check_progress()
{
    if (hub_.have_all_agents_joined()) {
        for (const os::EventLoop::Action& deliver : std::exchange(pending_signals_, {})) {
            deliver();
        }
    } else if (!join_deadline_ && proxies_ && proxies_->have_all_connected()) {
        join_deadline_ = loop_.after(agent_join_timeout, [this] { report_missing_agents(); });
    }
    // The job is over when the proxies have gone, even if ssh stays for a process that a login script left
    // running.
    const bool is_over =
        hub_.ending() || (proxies_ && proxies_->have_all_connected() && !proxies_->has_proxies());
    if (!is_over || shutdown_deadline_) {
        return;
    }
    if (proxies_ && !proxies_->have_all_connected()) {
        proxies_->cancel();
    }
    shutdown_deadline_ = loop_.after(shutdown_timeout, [this] {
        is_overdue_ = true;
        if (proxies_ && proxies_->has_proxies()) {
            report(
                fmt::format("{} has not confirmed that the job is gone; its ranks end once it misses mpiexec",
                            fold_names(proxies_->busy_hosts())));
        }
    });
}

void Job::report_missing_agents()
{
    if (!hub_.have_all_agents_joined()) {
        hub_.end(1, "not every host's agent has reached the job's hub\n"
                    "  likely cause: a firewall on mpiexec's host lets through only one of its two ports\n"
                    "  try: open a range of TCP ports there, and name it in MOOR_PORTS");
    }
}

void Job::on_signal()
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
    limits_final_output_ = limits_final_output_ || is_fatal;
    if (is_fatal) {
        hub_.cancellation().on_launcher_signal(number, Clock::now());
    }
    if ((number == SIGINT && interrupt_deadline_) ||
        (is_fatal && (!is_running() || (proxies_ && !proxies_->have_all_connected())))) {
        hub_.end(128 + number, "");
    } else if (came_from_terminal && proxies_) {
        pending_signals_.emplace_back([this, number] { proxies_->forward_signal({number}); });
    } else if (!came_from_terminal || !hub_.have_all_agents_joined()) {
        // Running local ranks get a terminal's signal directly, and are not sent it again.
        pending_signals_.emplace_back([this, number] { hub_.signal_tasks(number); });
    }
    if (number == SIGINT && !interrupt_deadline_) {
        interrupt_deadline_ = loop_.after(interrupt_grace_period, [this] {
            hub_.end(128 + SIGINT,
                     fmt::format("some ranks were still running {:.0f} s after Ctrl-C, and have been killed",
                                 seconds(interrupt_grace_period)));
        });
    }
}

// If the reader has exited, as `head` does, the job ends as any program would on SIGPIPE.
void Job::on_write_error(int error)
{
    if (error == EPIPE) {
        hub_.end(128 + SIGPIPE, "");
    } else if (error != EBADF && !std::exchange(has_lost_output_, true)) {
        report(fmt::format("cannot write the job's output: {}", std::strerror(error)));
    }
}

void Job::finish_output()
{
    merger_.finish();
    std::optional<os::EventLoop::Registration> deadline;
    for (bool gives_up = false; !merger_.is_idle() && !gives_up;) {
        if (limits_final_output_ && !deadline) {
            deadline = loop_.after(final_output_timeout, [&] { gives_up = true; });
        }
        hub_.serve();
    }
}

// Unless the hub has ended the job, the status is that of the first task that failed. Such a task failed
// after MPI_Finalize or was not MPI at all, so the others were left to finish.
int Job::status()
{
    if (hub_.ending()) {
        return hub_.ending()->status;
    }
    const auto& task = hub_.first_failure();
    const int status = task ? task->wait_status.value_or(0) : 0;
    if (task && WIFSIGNALED(status) && WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGPIPE) {
        report(hub_.cancellation()
                   .explain_signal(WTERMSIG(status), Clock::now())
                   .value_or(fmt::format("rank {} {}", task->rank, os::describe_wait_status(status))));
    }
    return status == 0 && has_lost_output_ ? 1 : os::exit_status_of(status);
}

} // namespace

LaunchContext read_launch_context(const Options& options, const os::Environment& environment)
{
    LaunchContext found = {os::own_host_name()};
    found.own_slurm_name = slurm::Allocation::from(environment).node_name;
    found.own_slots = slurm::default_universe({}, 1);
    found.slurm_hosts = hosts::slurm_hosts(environment);

    const AppContext& first = options.apps.front();
    const auto has_own = [](const AppContext& app) { return !app.own_hosts.empty(); };
    const bool names_all = !first.hosts.empty() || std::ranges::all_of(options.apps, has_own);
    if (!names_all) {
        found.file_hosts = hosts::hosts_from_file_variable(environment);
    }
    if (options.apps.size() > 1 || names_all || !found.file_hosts.empty()) {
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
    layout.command.uses_ssh = options.launch_method == LaunchMethod::ssh;
    layout.command.launch_program = options.launch_program;
    return Job(options, std::move(layout)).run();
}

} // namespace moor::mpiexec
