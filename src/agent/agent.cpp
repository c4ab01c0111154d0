#include "agent/agent.hpp"

#include "os/affinity.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <csignal>

namespace moor::agent {
namespace {

using rpc::Kind;
using rpc::TaskParent;

// When a job is ended, for ranks to exit by themselves with its status, which is all that srun goes by.
// When it finishes, for the processes that its tasks left behind, such as a filter on their output.
constexpr auto grace_period = std::chrono::seconds(1);

// With no plugin, nothing else carries the status, so a rank that is short of CPU time must not be killed.
constexpr auto grace_with_no_plugin = std::chrono::seconds(8);

bool is_in_mpi(const LocalRank& slot)
{
    return slot.state != LocalRank::State::absent && slot.state != LocalRank::State::idle &&
           slot.state != LocalRank::State::left;
}

} // namespace

Agent::Agent(rpc::AgentConfig brief)
    : brief_(std::move(brief)),
      hub_(loop_, brief_,
           {[this](const rpc::Frame& frame) { guard([&] { hear_hub(frame); }); },
            [this](const std::string& what_happened) { lose_hub(what_happened); }}),
      listener_(loop_, os::Descriptor(rpc::inherited::local_socket),
                [this](os::Descriptor socket) { receive_visitor(std::move(socket)); })
{
    for (const Rank rank : brief_.ranks) {
        slots_.push_back({rank});
    }
    if (brief_.parent_pid != 0) {
        parent_ = os::Process(brief_.parent_pid);
        parent_watch_ = loop_.watch(parent_.descriptor(), [this] { is_orphaned_ = true; });
    }
    if (brief_.task_parent == TaskParent::slurm_with_reports) {
        exit_report_watch_ = loop_.watch(rpc::inherited::exit_reports, [this] { read_exit_reports(); });
    }
}

void Agent::serve()
{
    if (brief_.task_parent == TaskParent::agent) {
        guard([this] { start_tasks(); });
    } else {
        os::raise_descriptor_limit();
    }
    while (has_work()) {
        guard([this] { loop_.run_once(); });
    }
    clean_up();
}

// Whatever goes wrong here ends the job with a message, and leaves no other node waiting.
void Agent::guard(const std::function<void()>& action)
{
    try {
        action();
    } catch (const std::exception& error) {
        hub_.send(rpc::Abort{1, fmt::format("the job's agent on {}: {}", brief_.node_name, error.what())});
    }
}

bool Agent::has_work() const
{
    // Any node may yet be asked to start children for those that are running.
    const bool is_needed_by_children = spawned_jobs_.are_running && !ending_;
    if (brief_.task_parent != TaskParent::other_launcher) {
        return (tasks_ended_ < slots_.size() || is_needed_by_children) && !is_orphaned_;
    }
    // The ranks have all met at their launcher, so those that have not come yet are on their way.
    const auto is_here_or_due = [this](const LocalRank& slot) {
        return slot.line != nullptr || (slot.run < woken_for_ && !ending_ && hub_failure_.empty());
    };
    return !has_been_visited_ || !visitors_.empty() || is_needed_by_children ||
           std::ranges::any_of(slots_, is_here_or_due);
}

void Agent::clean_up()
{
    if (is_orphaned_) {
        kill_everything();
    } else {
        hub_.send(Kind::goodbye);
    }
    parent_watch_ = {};
    run_.reset();

    bool is_overdue = false;
    const auto deadline = loop_.after(grace_period, [&] { is_overdue = true; });
    const auto has_stragglers = [this] { return spawner_ && !ending_ && os::has_children(); };
    while (hub_.is_dialling() || (!is_overdue && (!hub_.is_drained() || has_stragglers()))) {
        guard([this] { loop_.run_once(); });
    }
    os::kill_and_reap_children();
}

void Agent::start_tasks()
{
    tasks_ended_ = slots_.size(); // a task that cannot be started is not waited for
    spawner_.emplace(brief_, pinboard_, foreign_mpi_);
    os::raise_descriptor_limit();
    for (std::size_t local = 0; local < slots_.size(); local++) {
        LocalRank& slot = slots_[local];
        const pid_t task = spawner_->start(local);
        tasks_ended_--;
        slot.task_watch = children_.await(task, [this, &slot](int status) {
            if (const auto failure = spawner_->failure_to_start()) {
                hub_.send(*failure);
            }
            note_task_end(slot, status);
        });
        slot.task = os::Process(task);
    }
}

void Agent::read_exit_reports()
{
    rpc::ExitReport report;
    if (read(rpc::inherited::exit_reports, &report, sizeof report) == sizeof report) {
        note_task_end(slots_.at(report.local), report.wait_status);
    } else {
        exit_report_watch_ = {};
    }
}

// The hub needs only the ends that it could blame: a step may have a million tasks, and not be MPI.
void Agent::note_task_end(LocalRank& slot, std::optional<int> wait_status)
{
    slot.task_watch = {};
    if (std::exchange(slot.task_has_ended, true)) {
        return;
    }
    tasks_ended_++;
    if (run_) {
        run_->note_exit(slot);
    }
    signal_watch_.report_pending();
    const bool was_in_mpi = is_in_mpi(slot);
    if (was_in_mpi) {
        hub_.send(rpc::RankDied{slot.rank});
    }
    if (was_in_mpi || wait_status.value_or(0) != 0 || slot.run < fewest_runs_reported_) {
        fewest_runs_reported_ = std::min(fewest_runs_reported_, slot.run);
        hub_.send(rpc::TaskEnded{slot.rank, wait_status, slot.run});
    }
}

void Agent::receive_visitor(os::Descriptor socket)
{
    has_been_visited_ = true;
    const auto visitor = visitors_.insert(visitors_.end(), {nullptr, os::peer_pid(socket)});
    visitor->line = std::make_unique<rpc::AsyncConnection>(
        loop_, rpc::Connection(std::move(socket)),
        rpc::AsyncConnection::Handlers{
            [this, visitor](const rpc::Frame& frame) { hear_visitor(visitor, frame); },
            [this, visitor](const std::string&) { visitors_.erase(visitor); }});
}

void Agent::hear_visitor(Visitors::iterator visitor, const rpc::Frame& frame)
{
    Visitor known = std::move(*visitor);
    visitors_.erase(visitor);
    if (frame.kind == Kind::register_task) {
        enrol(known, frame.as<rpc::RegisterTask>());
    } else if (frame.kind == Kind::join) {
        join(std::move(known), frame.as<rpc::Join>());
    } else if (frame.kind == Kind::spawn_message) {
        nursery_.take_caller(std::move(known.line), frame.as<rpc::SpawnMessage>());
    }
}

LocalRank& Agent::slot_of(Rank rank)
{
    const auto found = std::lower_bound(brief_.ranks.begin(), brief_.ranks.end(), rank);
    if (found == brief_.ranks.end() || *found != rank) {
        fail("a process claims to be rank {}, which is not on this node", rank);
    }
    return slots_[found - brief_.ranks.begin()];
}

void Agent::enrol(Visitor& visitor, const rpc::RegisterTask& request)
{
    LocalRank& slot = slot_of(request.rank);
    slot.task_watch = {};
    slot.task = os::Process(visitor.process);
    if (brief_.task_parent == TaskParent::slurm_without_reports && slot.task) {
        slot.task_watch = loop_.watch(slot.task.descriptor(), [this, &slot] { note_task_end(slot, {}); });
    }
    const auto cpus = os::cpus_of(visitor.process);
    const std::size_t local = &slot - slots_.data();
    rpc::TaskAssignment pinned = pinboard_.pin(local, cpus, request.may_narrow_cpus);
    if (request.wants_pmi) {
        pinned.pmi = foreign_mpi_.address_for(local);
    }
    const rpc::Packet answer = pinned;
    if (++tasks_enrolled_ != slots_.size()) {
        visitor.line->send(answer);
        return;
    }

    // Slurm kills the agent when the node's tasks have ended. Unless the hub knows of the node by then, the
    // other nodes wait for it for good, so one task is held back until it does.
    last_enrolment_ = std::move(visitor.line);
    last_enrolment_->set_handlers({[](const rpc::Frame&) {}, [](const std::string&) {}});
    hub_.after_dialling([this, answer] { last_enrolment_->send(answer); });
}

void Agent::join(Visitor visitor, rpc::Join request)
{
    LocalRank& slot = slot_of(request.rank);
    part_with_member(slot); // the last one has let go of the rank, or this one could not have claimed it
    slot.streams.clear();
    slot.line = std::move(visitor.line);
    slot.line->set_handlers(
        {[this, &slot](const rpc::Frame& frame) { guard([&] { hear_member(slot, frame); }); },
         [this, &slot](const std::string&) { part_with_member(slot); }});

    // A child that the member forked keeps the connection open after the member has gone.
    slot.member = os::Process(visitor.process);
    if (slot.member) {
        slot.member_watch = loop_.watch(slot.member.descriptor(), [this, &slot] { part_with_member(slot); });
    }
    slot.cpus = os::cpus_of(visitor.process);
    slot.state = LocalRank::State::waiting;
    slot.run++;
    if (slot.run > woken_for_) {
        woken_for_ = slot.run;
        hub_.send(rpc::RequestRun{slot.run, request.late_after});
    }
    slot.request = std::move(request);
    admit_waiting();
}

void Agent::hear_member(LocalRank& slot, const rpc::Frame& frame)
{
    if (ending_) {
        return;
    }
    if (frame.kind == Kind::pass_stream) {
        slot.streams.push_back(slot.line->take_file());
    } else if (frame.kind == Kind::abort && hub_failure_.empty()) {
        hub_.send(frame.as<rpc::Abort>());
    } else if (frame.kind == Kind::abort) {
        const auto abort = frame.as<rpc::Abort>();
        end({abort.status, abort.text});
    } else if (!hub_failure_.empty()) {
        end_for_lack_of_hub();
    } else if (run_ && slot.run == run_->number()) {
        run_->hear_rank(slot, frame);
    } else {
        fail("rank {} has taken up MPI again after other ranks went on to their next program", slot.rank);
    }
}

void Agent::part_with_member(LocalRank& slot)
{
    if (slot.line && is_in_mpi(slot)) {
        signal_watch_.report_pending();
        hub_.send(rpc::RankDied{slot.rank});
    }
    if (run_) {
        run_->note_exit(slot);
    }
    slot.line.reset();
    if (!spawned_jobs_.are_running) { // otherwise their children need them
        slot.streams.clear();
    }
    slot.member_watch = {};
    slot.member = {};
}

void Agent::hear_hub(const rpc::Frame& frame)
{
    nursery_.hear_hub(frame);
    if (frame.kind == Kind::begin_run) {
        run_.emplace(AgentContext{loop_, children_, brief_, hub_, slots_, pinboard_.tasks(), ports_},
                     frame.as<rpc::BeginRun>());
        admit_waiting();
    } else if (frame.kind == Kind::use_pmix) {
        regroups_ = true;
        admit_waiting();
    } else if (frame.kind == Kind::signal) {
        const int number = frame.as<rpc::Signal>().number;
        for (const LocalRank& slot : slots_) {
            slot.task.signal(number);
            if (number == SIGSTOP || number == SIGCONT) {
                slot.member.signal(number); // a wrapper cannot pass these on
            }
        }
    } else if (frame.kind == Kind::spawned_jobs) {
        note_spawned_jobs(frame.as<rpc::SpawnedJobs>());
    } else if (frame.kind == Kind::end_job) {
        end(frame.as<rpc::EndJob>());
    } else if (run_) {
        run_->hear_hub(frame);
    }
}

void Agent::note_spawned_jobs(const rpc::SpawnedJobs& news)
{
    spawned_jobs_ = news;
    for (LocalRank& slot : slots_) {
        tell_of_spawned_jobs(slot);
    }
}

// mpiexec waits for its agents. Any other launcher waits only for its tasks, and takes their status.
void Agent::tell_of_spawned_jobs(LocalRank& slot)
{
    if (brief_.task_parent != TaskParent::agent && slot.state != LocalRank::State::waiting) {
        slot.send(spawned_jobs_);
    }
}

void Agent::lose_hub(const std::string& what_happened)
{
    hub_failure_ = what_happened;
    regroups_ = regroups_ || (brief_.can_use_pmix && !run_);
    admit_waiting();
    if (spawner_ || spawned_jobs_.are_running || has_foreign_mpi_ ||
        std::any_of(slots_.begin(), slots_.end(), is_in_mpi)) {
        end_for_lack_of_hub();
    }
}

// The library waits for an answer that never comes, so the job must end even if there is no hub.
void Agent::stop_foreign_mpi(std::string complaint)
{
    has_foreign_mpi_ = true;
    if (hub_failure_.empty()) {
        hub_.send(rpc::Abort{1, std::move(complaint)});
    } else {
        end_for_lack_of_hub();
    }
}

// The first node to speak has the launcher end the job, which spares the user the same words from the rest.
void Agent::end_for_lack_of_hub()
{
    using namespace std::chrono_literals;
    const Rank first = brief_.ranks.front();
    const Duration delay = first == 0 ? 0ms : 500ms + 2000ms * first / brief_.size;
    if (!turn_to_speak_) {
        turn_to_speak_ = loop_.after(delay, [this] { end({1, hub_failure_}); });
    }
}

void Agent::admit_waiting()
{
    for (LocalRank& slot : slots_) {
        if (slot.state != LocalRank::State::waiting || !slot.line) {
            continue;
        }
        if (ending_) {
            slot.send(rpc::EndJob{ending_->status, std::exchange(ending_->text, {})});
        } else if (regroups_) {
            slot.state = LocalRank::State::absent;
            slot.send(Kind::use_pmix);
        } else if (!hub_failure_.empty()) {
            end_for_lack_of_hub();
            return;
        } else if (run_ && slot.run == run_->number()) {
            run_->welcome(slot);
            if (spawned_jobs_.are_running) {
                tell_of_spawned_jobs(slot);
            }
        }
    }
}

void Agent::end(rpc::EndJob end)
{
    if (ending_) {
        return;
    }
    ending_ = std::move(end);
    run_.reset();
    if (spawner_) {
        kill_everything();
        return;
    }
    for (LocalRank& slot : slots_) {
        if (slot.line &&
            (is_in_mpi(slot) || slot.state == LocalRank::State::idle || spawned_jobs_.are_running)) {
            slot.send(rpc::EndJob{ending_->status, std::exchange(ending_->text, {})});
        }
    }
    grace_ =
        loop_.after(brief_.task_parent == TaskParent::other_launcher ? grace_with_no_plugin : grace_period,
                    [this] { kill_everything(); });
}

void Agent::kill_everything()
{
    for (const LocalRank& slot : slots_) {
        slot.task.signal(SIGKILL);
        slot.member.signal(SIGKILL);
    }
}

} // namespace moor::agent
