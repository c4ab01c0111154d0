#include "agent/task_tracker.hpp"

#include "os/affinity.hpp"
#include "os/cgroup.hpp"
#include "os/kernel_file.hpp"
#include "os/rlimits.hpp"
#include "rpc/daemons.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace moor::agent {

TaskTracker::TaskTracker(os::EventLoop& loop, Children& children, const rpc::AgentConfig& config,
                         rpc::HubConnection& hub, LocalRanks& ranks, ForeignMpiListener& foreign_mpi,
                         std::function<void(LocalRank&)> on_exited)
    : loop_(loop),
      children_(children),
      config_(config),
      hub_(hub),
      ranks_(ranks),
      foreign_mpi_(foreign_mpi),
      on_exited_(std::move(on_exited))
{
    if (config.task_parent == rpc::TaskParent::slurm_with_reports) {
        exit_report_watch_ = loop.watch(rpc::inherited::exit_reports, [this] { read_exit_report(); });
    }
}

void TaskTracker::launch()
{
    exited_ = ranks_.size(); // so that, after an exception, the tasks that never started are not waited for
    launcher_.emplace(config_, nic_assigner_, foreign_mpi_);
    os::raise_descriptor_limit();
    for (std::size_t index = 0; index < ranks_.size(); index++) {
        LocalRank& local = ranks_[index];
        const pid_t task = launcher_->start(index);
        exited_--;
        local.task_watch = children_.await(task, [this, &local](int status) {
            if (const auto failure = launcher_->failure_to_start()) {
                hub_.send(*failure);
            }
            on_task_exit(local, status);
        });
        local.task = os::Process(task);
    }
}

void TaskTracker::register_task(LocalRank& local, LocalListener::Client client,
                                const rpc::RegisterTask& request)
{
    local.task_watch = {};
    local.task = os::Process(client.pid);
    if (config_.task_parent == rpc::TaskParent::slurm_without_reports && local.task) {
        local.task_watch = loop_.watch(local.task.descriptor(), [this, &local] { on_task_exit(local, {}); });
    } else if (config_.waits_for_children && os::cgroup_of(client.pid) == os::cgroup_of(getpid())) {
        await_empty_cgroup(local);
    }
    const std::size_t index = &local - ranks_.data();
    rpc::TaskAssignment assignment =
        nic_assigner_.assign(index, os::cpus_of(client.pid), request.gpu_access, request.may_narrow_cpus);
    if (request.wants_pmi) {
        assignment.pmi = foreign_mpi_.address_for(index);
    }
    const rpc::Packet reply = assignment;
    if (++registered_ != ranks_.size()) {
        client.connection->send(reply);
        return;
    }

    // Slurm kills the agent when the node's tasks have exited. If the agent has not reached the hub by then,
    // the other nodes cannot learn of that. So the last task is held back, though only briefly unless the
    // step is known to be Moor's.
    last_to_register_ = std::move(client.connection);
    last_to_register_->set_handlers({[](const rpc::Frame&) {}, [](const std::string&) {}});
    hub_.after_dialling([this, reply] { last_to_register_->send(reply); }, !request.wants_pmi);
}

// The agent is in the cgroup of the task that started it. With --wait-for-children, Slurm does not count that
// task as ended until the agent has left too, so no ExitReport will come.
void TaskTracker::await_empty_cgroup(LocalRank& local)
{
    local.task_watch = {};
    const auto is_the_tasks = [](pid_t process) {
        return os::read_kernel_file(fmt::format("/proc/{}/comm", process)) != "moor-agent";
    };
    while (true) { // a listed process may fork and exit before it is watched
        const std::vector<pid_t> processes = os::processes_in_cgroup(os::cgroup_of(getpid()));
        const auto neighbour =
            std::ranges::find_if(processes, [&](pid_t one) { return one > 0 && is_the_tasks(one); });
        if (neighbour == processes.end()) {
            break;
        }
        if ((cgroup_neighbour_ = os::Process(*neighbour))) {
            local.task_watch =
                loop_.watch(cgroup_neighbour_.descriptor(), [this, &local] { await_empty_cgroup(local); });
            return;
        }
    }
    delays_task_ = true;
    on_task_exit(local, {});
}

// A wrapper script cannot forward SIGSTOP or SIGCONT, so the MPI process gets those directly.
void TaskTracker::signal_all(int number) const
{
    for (const LocalRank& local : ranks_) {
        local.task.signal(number);
        if (number == SIGSTOP || number == SIGCONT) {
            local.mpi_process.signal(number);
        }
    }
}

void TaskTracker::read_exit_report()
{
    rpc::ExitReport report;
    if (read(rpc::inherited::exit_reports, &report, sizeof report) == sizeof report) {
        on_task_exit(ranks_.at(report.local), report.wait_status);
    } else {
        exit_report_watch_ = {};
    }
}

// A step may have a million tasks, and not be MPI. So the hub gets only the exits that could be failures:
// those inside MPI, those with a nonzero status, and those after fewer runs than any reported before.
void TaskTracker::on_task_exit(LocalRank& local, std::optional<int> wait_status)
{
    local.task_watch = {};
    if (std::exchange(local.task_has_ended, true)) {
        return;
    }
    exited_++;
    has_failure_ = has_failure_ || wait_status.value_or(0) != 0;
    on_exited_(local);
    const bool was_in_mpi = local.is_in_mpi();
    if (was_in_mpi) {
        hub_.send(rpc::RankDied{local.rank});
    }
    if (was_in_mpi || wait_status.value_or(0) != 0 || local.run < fewest_runs_reported_) {
        fewest_runs_reported_ = std::min(fewest_runs_reported_, local.run);
        hub_.send(rpc::TaskEnded{local.rank, wait_status, local.run});
    }
}

} // namespace moor::agent
