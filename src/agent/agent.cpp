#include "agent/agent.hpp"

#include "os/affinity.hpp"
#include "os/rlimits.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"
#include "util/settings.hpp"

#include <algorithm>
#include <csignal>

namespace moor::agent {
namespace {

using rpc::Kind;
using rpc::TaskParent;

// When a job is ended, the ranks get this long to exit with its status, since srun looks only at theirs.
// When it finishes normally, processes that the tasks left behind, such as an output filter, get as long.
constexpr auto grace_period = std::chrono::seconds(1);

// Without a plugin only the ranks' exit can carry the status, so a rank that is starved of CPU gets longer.
constexpr auto grace_period_without_plugin = std::chrono::seconds(8);

} // namespace

Agent::Agent(rpc::AgentConfig config)
    : config_(std::move(config)),
      hub_(loop_, config_,
           {[this](const rpc::Frame& frame) { abort_job_on_error([&] { on_hub_message(frame); }); },
            [this](const std::string& message) { on_hub_failure(message); }}),
      listener_(loop_, os::Descriptor(rpc::inherited::local_socket),
                std::bind_front(&Agent::on_new_client, this)),
      tasks_(loop_, children_, config_, hub_, ranks_, foreign_mpi_,
             std::bind_front(&Agent::on_task_exit, this))
{
    for (const Rank rank : config_.ranks) {
        ranks_.push_back({rank});
    }
    if (config_.parent_pid != 0) {
        parent_ = os::Process(config_.parent_pid);
        parent_watch_ = loop_.watch(parent_.descriptor(), [this] { is_orphaned_ = true; });
    }
}

void Agent::serve()
{
    if (config_.task_parent == TaskParent::agent) {
        abort_job_on_error([this] { tasks_.launch(); });
    } else {
        os::raise_descriptor_limit();
    }
    while (has_work()) {
        abort_job_on_error([this] { loop_.run_once(); });
    }
    clean_up();
}

// An error in the agent ends the whole job with a message, so that no other node is left waiting.
void Agent::abort_job_on_error(const std::function<void()>& action)
{
    try {
        action();
    } catch (const std::exception& error) {
        hub_.send(rpc::Abort{1, fmt::format("the job's agent on {}: {}", config_.node_name, error.what())});
    }
}

bool Agent::has_work() const
{
    // A running child job may still spawn on any node.
    const bool is_needed_by_children = spawned_jobs_.are_running && !ending_;
    if (is_orphaned_ || (config_.task_parent != TaskParent::other_launcher && tasks_.have_all_exited())) {
        return is_needed_by_children && !is_orphaned_;
    }
    if (config_.task_parent != TaskParent::other_launcher && !tasks_.delays_task()) {
        return true;
    }
    // The agent now stays only for a run that has been requested, whose missing ranks are about to join.
    const auto is_connected_or_expected = [this](const LocalRank& local) {
        return local.connection != nullptr ||
               (local.run < last_request_.run && !local.task_has_ended && !ending_ && hub_failure_.empty());
    };
    return !listener_.has_accepted_any() || listener_.has_pending() || is_needed_by_children ||
           guests_.has_guests() || std::ranges::any_of(ranks_, is_connected_or_expected);
}

void Agent::clean_up()
{
    if (is_orphaned_) {
        kill_ranks();
    } else {
        hub_.send(Kind::goodbye);
    }
    parent_watch_ = {};
    run_.reset();
    spawn_service_.end_child_jobs();
    fork_server_.reset();

    bool is_overdue = false;
    const auto deadline = loop_.after(grace_period, [&] { is_overdue = true; });
    const auto has_leftovers = [this] { return tasks_.has_launched() && !ending_ && os::has_children(); };
    const auto must_wait = [&] {
        if (hub_.is_dialling()) { // a step that is not Moor's must not wait for a hub behind a firewall
            return tasks_.has_launched() || tasks_.has_failure() || last_request_.run > 0 ||
                   (hub_.is_handshaking() && !is_overdue);
        }
        return !is_overdue && (!hub_.is_drained() || has_leftovers());
    };
    while (must_wait()) {
        abort_job_on_error([this] { loop_.run_once(); });
    }
    os::kill_and_reap_children();
}

void Agent::on_new_client(LocalListener::Client client, const rpc::Frame& frame)
{
    if (frame.kind == Kind::register_task) {
        const auto request = frame.as<rpc::RegisterTask>();
        tasks_.register_task(find_rank(request.rank), std::move(client), request);
    } else if (frame.kind == Kind::join) {
        join(std::move(client), frame.as<rpc::Join>());
    } else if (frame.kind == Kind::spawn_message) {
        spawn_service_.add_client(std::move(client), frame.as<rpc::SpawnMessage>());
    }
}

LocalRank& Agent::find_rank(Rank rank)
{
    const auto found = std::lower_bound(config_.ranks.begin(), config_.ranks.end(), rank);
    if (found == config_.ranks.end() || *found != rank) {
        fail("a process claims to be rank {}, which is not on this node", rank);
    }
    return ranks_[found - config_.ranks.begin()];
}

void Agent::join(LocalListener::Client client, rpc::Join request)
{
    // Any earlier MPI process is done with the rank, or the new one could not have taken the rank's lock.
    LocalRank& local = find_rank(request.rank);
    disconnect(local);
    local.streams.clear();
    local.connection = std::move(client.connection);
    local.connection->set_handlers({[this, &local](const rpc::Frame& frame) {
                                        abort_job_on_error([&] { on_rank_message(local, frame); });
                                    },
                                    [this, &local](const std::string&) { disconnect(local); }});

    // Watch the process too: a child that it has forked would keep the connection open after its exit.
    local.mpi_process = os::Process(client.pid);
    if (local.mpi_process) {
        local.mpi_process_watch =
            loop_.watch(local.mpi_process.descriptor(), [this, &local] { disconnect(local); });
    }
    local.cpus = os::cpus_of(client.pid);
    local.state = LocalRank::State::waiting;
    request_run({++local.run, request.late_after});
    local.request = std::move(request);
    admit_waiting();
}

LocalRank& Agent::join_guest(Rank rank)
{
    LocalRank& local = find_rank(rank);
    disconnect(local);
    local.state = LocalRank::State::absent;
    request_run({++local.run, std::chrono::seconds(settings::integer(settings::late_report)), true});
    if (!hub_failure_.empty() && !falls_back_to_pmix_) {
        end_without_hub();
    }
    return local;
}

// The hub gets one request for each run, unless it must be told that guests and other ranks are mixed.
void Agent::request_run(const rpc::RequestRun& request)
{
    if (request.run > last_request_.run ||
        (request.run == last_request_.run && request.is_guest != last_request_.is_guest)) {
        last_request_ = request;
        hub_.send(request);
    }
}

// Replies to the ranks that are waiting in MPI_Init, if there is a reply yet.
void Agent::admit_waiting()
{
    if (falls_back_to_pmix_ && !ending_) {
        guests_.send_to_pmix();
    }
    for (LocalRank& local : ranks_) {
        if (local.state != LocalRank::State::waiting || !local.connection) {
            continue;
        }
        if (ending_) {
            local.send(rpc::EndJob{ending_->status, std::exchange(ending_->text, {})});
        } else if (falls_back_to_pmix_) {
            local.state = LocalRank::State::absent;
            local.send(Kind::use_pmix);
        } else if (!hub_failure_.empty()) {
            end_without_hub();
            return;
        } else if (run_ && local.run == run_->number()) {
            run_->admit(local);
            if (spawned_jobs_.are_running) {
                send_spawned_jobs(local);
            }
        }
    }
}

void Agent::on_rank_message(LocalRank& local, const rpc::Frame& frame)
{
    if (ending_) {
        return;
    }
    if (frame.kind == Kind::pass_stream) {
        local.streams.push_back(local.connection->take_file());
    } else if (frame.kind == Kind::abort && hub_failure_.empty()) {
        hub_.send(frame.as<rpc::Abort>());
    } else if (frame.kind == Kind::abort) {
        const auto abort = frame.as<rpc::Abort>();
        end_job({abort.status, abort.text});
    } else if (!hub_failure_.empty()) {
        end_without_hub();
    } else if (run_ && local.run == run_->number()) {
        run_->on_rank_message(local, frame);
    } else {
        fail("rank {} has taken up MPI again after other ranks went on to their next program", local.rank);
    }
}

void Agent::disconnect(LocalRank& local)
{
    if (local.connection && local.is_in_mpi()) {
        signal_watch_.report_pending();
        hub_.send(rpc::RankDied{local.rank});
    }
    if (run_) {
        run_->on_process_exit(local);
    }
    local.connection.reset();
    if (!spawned_jobs_.are_running) { // a running child job may spawn again, which needs the streams
        local.streams.clear();
    }
    local.mpi_process_watch = {};
    local.mpi_process = {};
    stop_idle_fork_server();
}

// The server descends from a rank, so a wrapper such as `strace -f` would wait for it, and the agent for the
// wrapper.
void Agent::stop_idle_fork_server()
{
    if (!fork_server_ || spawned_jobs_.are_running) {
        return;
    }
    const auto may_need_it = [this](const LocalRank& local) {
        return local.run < fork_server_->run() || (local.run == fork_server_->run() && local.connection);
    };
    if (std::ranges::none_of(ranks_, may_need_it)) {
        std::exchange(fork_server_, nullptr)->stop();
    }
}

void Agent::on_task_exit(LocalRank& local)
{
    if (run_) {
        run_->on_process_exit(local);
    }
    signal_watch_.report_pending();
}

void Agent::on_hub_message(const rpc::Frame& frame)
{
    spawn_service_.on_hub_message(frame);
    if (frame.kind == Kind::begin_run) {
        run_.emplace(AgentContext{loop_, fork_server_, config_, hub_, ranks_, tasks_.assignments(), ports_},
                     frame.as<rpc::BeginRun>());
        admit_waiting();
    } else if (frame.kind == Kind::guest_value) {
        run_.reset();
        guests_.on_value(frame.as<rpc::GuestValue>());
    } else if (frame.kind == Kind::use_pmix) {
        falls_back_to_pmix_ = true;
        admit_waiting();
    } else if (frame.kind == Kind::signal) {
        tasks_.signal_all(frame.as<rpc::Signal>().number);
    } else if (frame.kind == Kind::spawned_jobs) {
        spawned_jobs_ = frame.as<rpc::SpawnedJobs>();
        for (LocalRank& local : ranks_) {
            send_spawned_jobs(local);
        }
        stop_idle_fork_server();
    } else if (frame.kind == Kind::end_job) {
        end_job(frame.as<rpc::EndJob>());
    } else if (run_) {
        run_->on_hub_message(frame);
    }
}

// mpiexec waits for its agents, and so for child jobs. Any other launcher waits only for its tasks and takes
// their status, so there the ranks themselves must wait for the child jobs before they exit. So must
// ranks in a container, which may end with them and holds the child jobs.
void Agent::send_spawned_jobs(LocalRank& local)
{
    const bool is_in_container = fork_server_ && fork_server_->is_in_container();
    if ((config_.task_parent != TaskParent::agent || is_in_container) &&
        local.state != LocalRank::State::waiting) {
        local.send(spawned_jobs_);
    }
}

void Agent::on_hub_failure(const std::string& message)
{
    hub_failure_ = message;
    falls_back_to_pmix_ = falls_back_to_pmix_ || (config_.can_use_pmix && !run_);
    admit_waiting();
    if (tasks_.has_launched() || spawned_jobs_.are_running || has_foreign_mpi_ ||
        (guests_.has_waiting() && !falls_back_to_pmix_) ||
        std::ranges::any_of(ranks_, &LocalRank::is_in_mpi)) {
        end_without_hub();
    }
}

// The other library is blocked for good, so the job must end even if there is no hub.
void Agent::on_foreign_mpi(std::string message)
{
    has_foreign_mpi_ = true;
    if (hub_failure_.empty()) {
        hub_.send(rpc::Abort{1, std::move(message)});
    } else {
        end_without_hub();
    }
}

// The nodes act at staggered times, rank 0's first. The first one makes the launcher end the whole job, so
// the user sees the message once and not from every node.
void Agent::end_without_hub()
{
    using namespace std::chrono_literals;
    const Rank first = config_.ranks.front();
    const Duration delay = first == 0 ? 0ms : 500ms + 2000ms * first / config_.size;
    if (!end_timer_) {
        end_timer_ = loop_.after(delay, [this] { end_job({1, hub_failure_}); });
    }
}

void Agent::end_job(rpc::EndJob end)
{
    if (ending_) {
        return;
    }
    ending_ = std::move(end);
    run_.reset();
    guests_.end_job(*ending_);
    if (tasks_.has_launched()) {
        kill_ranks();
        return;
    }
    // Only one rank gets the text, and prints it.
    for (LocalRank& local : ranks_) {
        if (local.connection &&
            (local.is_in_mpi() || local.state == LocalRank::State::idle || spawned_jobs_.are_running)) {
            local.send(rpc::EndJob{ending_->status, std::exchange(ending_->text, {})});
        }
    }
    const bool has_plugin = config_.task_parent != TaskParent::other_launcher;
    kill_timer_ =
        loop_.after(has_plugin ? grace_period : grace_period_without_plugin, [this] { kill_ranks(); });
}

void Agent::kill_ranks()
{
    for (const LocalRank& local : ranks_) {
        local.task.signal(SIGKILL);
        local.mpi_process.signal(SIGKILL);
    }
}

} // namespace moor::agent
