#include "client/agent_client.hpp"

#include "os/shared_library.hpp"
#include "os/socket.hpp"
#include "rpc/address_table.hpp"
#include "rpc/health_messages.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/safe_setenv.hpp"
#include "util/settings.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <thread>
#include <unordered_set>

namespace moor::client {
namespace {

// How long one thread keeps the connection to itself.
constexpr auto turn = std::chrono::milliseconds(100);

// For an answer to an abort. The agent may be stopped, or the hub's node gone.
constexpr int turns_for_abort = 50;

// An aborted srun drops the output that is still on its way, which TCP can hold back for 200 ms.
constexpr auto time_to_forward_output = std::chrono::milliseconds(250);

std::vector<os::ResourceLimit> limits_for_trials()
{
    return {os::own_limit(RLIMIT_MEMLOCK), os::own_limit(RLIMIT_NOFILE), os::own_limit(RLIMIT_AS),
            os::own_limit(RLIMIT_DATA)};
}

// With a signal named, scancel goes straight to the nodes, and misses those that have yet to launch the step.
// Without, the controller has srun abort it.
void cancel_step(const std::string& step)
{
    const std::vector<std::string> command = {"scancel", step};
    pid_t child = 0;
    if (posix_spawnp(&child, "scancel", nullptr, nullptr, os::to_c_strings(command).data(), environ) == 0) {
        waitpid(child, nullptr, 0);
    }
}

// Another thread may be stuck in a read or a write with a stream's lock held, so no lock is waited for.
void flush_output()
{
    for (FILE* stream : {stdout, stderr}) {
        if (ftrylockfile(stream) == 0) {
            std::fflush(stream);
            funlockfile(stream);
        }
    }
}

void let_output_leave()
{
    flush_output();
    os::await_output_drained();
    std::this_thread::sleep_for(time_to_forward_output);
}

// A program's run path may hold a libfabric of its own, as conda's do, and the prober must try that one.
os::Environment environment_for_trials()
{
    os::Environment environment = os::own_environment();
    if (const std::string folder = os::private_folder_of("libfabric.so.1"); !folder.empty()) {
        const std::string rest = os::get_variable(environment, "LD_LIBRARY_PATH").value_or("");
        os::set_variable(environment, "LD_LIBRARY_PATH", rest.empty() ? folder : folder + ":" + rest);
    }
    return environment;
}

} // namespace

HiddenFilters::HiddenFilters()
{
    for (const char* filter : plan::libfabric_filters) {
        if (const char* value = std::getenv(filter)) {
            values_.emplace_back(filter, value);
            unset_own_variable(filter);
        }
    }
}

HiddenFilters::~HiddenFilters()
{
    for (const auto& [name, value] : values_) {
        set_own_variable(name, value);
    }
}

void exit_rank(int status)
{
    flush_output();
    _exit(status);
}

void Launcher::abort(int status, bool last_resort) noexcept
{
    try {
        if (manager) {
            let_output_leave();
        }
        if (offers_pmix && !manager) {
            manager = std::make_unique<Pmix>();
        }
        if (manager) {
            manager->abort(status, last_resort);
            return;
        }
    } catch (const std::exception&) { // the job's own failure has been reported, and matters more
    }
    if (last_resort && !slurm_step.empty()) {
        let_output_leave();
        cancel_step(slurm_step);
    }
}

// At the first exit Hydra kills all other ranks, and takes that for the job's status, unless it has had an
// abort by then. Any rank may be the first.
void Launcher::follow(int status) noexcept
{
    if (manager && !offers_pmix) {
        abort(status, false);
    }
}

AgentClient::AgentClient(os::Descriptor agent, Launcher launcher)
    : agent_(std::move(agent)), launcher_(std::move(launcher))
{
}

std::unique_ptr<AgentClient> AgentClient::join(os::Descriptor agent, Rank rank, Launcher& launcher)
{
    std::unique_ptr<AgentClient> member(new AgentClient(std::move(agent), std::move(launcher)));
    std::optional<rpc::Frame> answer;
    try {
        member->send(rpc::Join{rank, environment_for_trials(), limits_for_trials(),
                               std::chrono::seconds(settings::integer(settings::late_report)),
                               std::chrono::seconds(settings::integer(settings::link_timeout))});
        while (!answer) {
            answer = member->receive(turn);
        }
    } catch (const Error& error) {
        member->abort(1, error.what());
    }
    if (answer->kind == rpc::Kind::use_pmix) {
        launcher = std::move(member->launcher_);
        return nullptr;
    }

    const rpc::JoinReply& welcome = member->welcome_ = answer->as<rpc::JoinReply>();
    member->identity_ = {welcome.job,
                         rank,
                         welcome.placement.size(),
                         member->launcher_.application,
                         welcome.token,
                         member->launcher_.universe,
                         welcome.spawn_id,
                         welcome.agent_socket};
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        if (welcome.wants_streams && fcntl(stream, F_GETFD) == 0) {
            member->agent_.send(rpc::Kind::pass_stream, os::Descriptor(dup(stream)));
        }
    }
    member->neighbours_ = welcome.placement.ranks_on(member->node_of(rank));
    if (welcome.shares_memory) {
        member->shared_memory_ = member->agent_.take_file();
    }
    if (welcome.uses_network) {
        member->hidden_filters_.emplace();
    }
    return member;
}

std::string AgentClient::node_name(NodeId node) const
{
    if (node == node_of(identity_.rank)) {
        return welcome_.node_name;
    }
    return plan_ ? plan_->node(node).name : fmt::format("node {}", plan::index_of(node));
}

// The parts of a heterogeneous job count as different nodes even where they share one.
std::vector<std::uint64_t> AgentClient::host_ids() const
{
    if (!plan_) {
        return {welcome_.host_id};
    }
    std::vector<std::uint64_t> sites;
    std::unordered_set<std::uint64_t> taken;
    for (std::uint32_t node = 0; node < plan_->node_count(); node++) {
        std::uint64_t site = plan_->node(NodeId{node}).host_id;
        while (!taken.insert(site).second) {
            site++;
        }
        sites.push_back(site);
    }
    return sites;
}

std::vector<plan::Rail> AgentClient::await_rails()
{
    while (!plan_) {
        receive(turn);
    }
    return {plan_->rail_of(identity_.rank)};
}

plan::FabricAddress AgentClient::next_address()
{
    send(rpc::Kind::new_port);
    const std::uint16_t port = await(rpc::Kind::new_port).as<rpc::NewPort>().port;
    if (port == 0) {
        fail("another program has taken the port of rank {} on {}, and the job's range has no other\n"
             "  try: a wider range in MOOR_PORTS, or in ports= in plugstack.conf",
             identity_.rank, welcome_.node_name);
    }
    return own_lane().rail(plan_->provider(), port).address;
}

void AgentClient::publish_address(const plan::FabricAddress& address)
{
    hidden_filters_.reset();
    rpc::PublishAddresses announcement;
    if (address != plan_->rail_of(identity_.rank).address) {
        announcement.addresses.push_back({identity_.rank, address});
    }
    send(announcement);
    await(rpc::Kind::address_table_file);
    directory_ = os::Mapping::read_only(agent_.take_file());
}

plan::FabricAddress AgentClient::address_of(Rank rank) const
{
    if (auto listed =
            rpc::find_rank_address({directory_.data(), static_cast<std::size_t>(directory_.size())}, rank)) {
        return plan_->opaque() ? *listed : plan::with_ipv6_scope(std::move(*listed), own_lane().index);
    }
    return plan_->address_of(rank, identity_.rank);
}

void AgentClient::report_suspect_path(Rank rank, bool has_worked)
{
    send(rpc::PathSuspect{identity_.rank, rank, has_worked});
}

void AgentClient::poll_agent()
{
    while (receive(Duration::zero())) {
    }
}

void AgentClient::enter_fence()
{
    flush_output(); // past the fence, another rank's failure may end this one at any moment
    released_ = false;
    send(rpc::Kind::enter_fence);
}

bool AgentClient::await_fence(Duration patience)
{
    if (!released_) {
        receive(std::min<Duration>(patience, turn));
    }
    if (released_ && launcher_.manager) {
        launcher_.manager.reset(); // launchers take an exit before this for a crash
    }
    return released_;
}

void AgentClient::go_idle()
{
    flush_output();
    send(rpc::Kind::idle);
    await(rpc::Kind::idle);
    launcher_.manager.reset(); // as after the fence
}

// If the agent has gone, there is nobody left to wait for.
bool AgentClient::must_await_spawned_jobs()
{
    try {
        poll_agent();
    } catch (const Error&) {
        spawned_jobs_.are_running = false;
    }
    return spawned_jobs_.are_running;
}

int AgentClient::await_spawned_jobs()
{
    try {
        if (must_await_spawned_jobs()) {
            send(rpc::RanksExited{{identity_.rank}}); // other ranks must not wait for this one meanwhile
        }
        while (spawned_jobs_.are_running) {
            receive(turn);
        }
    } catch (const Error& error) {
        report(error.what());
        return 1;
    }
    return spawned_jobs_.status;
}

void AgentClient::rejoin()
{
    send(rpc::Kind::rejoin);
    await(rpc::Kind::rejoin); // or a rank that hears from this one could still find the fence open
}

void AgentClient::abort(int status, std::string_view message)
{
    flush_output();
    mutex_.lock(); // for good: no other thread has anything more to say
    if (launcher_.manager) {
        os::await_output_drained(); // any rank may have the launcher end the job from now on
    }
    try {
        agent_.send(rpc::Abort{status, std::string(message)});
        for (int count = 0; count < turns_for_abort && !agent_.is_closed(); count++) {
            const std::optional<rpc::Frame> frame = agent_.receive(turn);
            if (frame && frame->kind == rpc::Kind::end_job) {
                const rpc::EndJob end = frame->as<rpc::EndJob>();
                if (end.text.empty() && launcher_.offers_pmix) {
                    launcher_.abort(end.status, false);
                }
                obey(end);
            }
        }
    } catch (const std::exception&) { // the message below is the one that matters
    }

    // A task that dies with its agent sees the connection close a moment earlier, and has nothing to add.
    if (int signal = 0; agent_.is_closed() && prctl(PR_GET_PDEATHSIG, &signal) == 0 && signal == SIGKILL) {
        sleep(1);
    }
    obey({status, std::string(message)});
}

void AgentClient::send(const rpc::Packet& packet)
{
    const std::lock_guard lock(mutex_);
    agent_.send(packet);
}

// Acts on the messages that can come at any time, and gives the others.
std::optional<rpc::Frame> AgentClient::receive(Duration patience)
{
    const std::lock_guard lock(mutex_);
    std::optional<rpc::Frame> frame = agent_.receive(patience);
    if (!frame) {
        if (agent_.is_closed()) {
            fail("the job's agent on {} has gone\n"
                 "  likely cause: it was killed, by a person or for lack of memory",
                 os::own_host_name());
        }
    } else if (frame->kind == rpc::Kind::end_job) {
        obey(frame->as<rpc::EndJob>());
    } else if (frame->kind == rpc::Kind::fence_complete) {
        released_ = true;
    } else if (frame->kind == rpc::Kind::ranks_exited) {
        const std::vector<Rank> ranks = frame->as<rpc::RanksExited>().ranks;
        exited_ranks_.insert(ranks.begin(), ranks.end());
    } else if (frame->kind == rpc::Kind::spawned_jobs) {
        spawned_jobs_ = frame->as<rpc::SpawnedJobs>();
    } else if (frame->kind == rpc::Kind::query_rank_states) {
        is_in_census_ = true;
    } else if (frame->kind == rpc::Kind::network_failed) {
        severance_ = frame->as<rpc::NetworkFailed>().reason;
    } else if (frame->kind == rpc::Kind::begin_generation && rail_line_) {
        rail_line_->latest = frame->as<rpc::BeginGeneration>();
    } else if (frame->kind == rpc::Kind::begin_generation) {
        rail_line_.emplace(rpc::FailoverClient{
            *plan_, os::Mapping::read_only(agent_.take_file()), frame->as<rpc::BeginGeneration>(),
            [this] { receive(Duration::zero()); }, [this](const rpc::Packet& packet) { send(packet); }});
    } else if (frame->kind == rpc::Kind::plan_file) {
        plan_image_ = os::Mapping::read_only(agent_.take_file());
        plan_.emplace(std::span(plan_image_.data(), plan_image_.size()));
    }
    return frame;
}

rpc::Frame AgentClient::await(rpc::Kind kind)
{
    while (true) {
        if (std::optional<rpc::Frame> frame = receive(turn); frame && frame->kind == kind) {
            return std::move(*frame);
        }
    }
}

void AgentClient::obey(const rpc::EndJob& end)
{
    if (launcher_.is_expendable) {
        fail("{}", end.text.empty() ? "see the message above" : end.text);
    }
    if (!end.text.empty()) {
        flush_output();
        report(end.text);
        launcher_.abort(end.status, true);
    } else {
        launcher_.follow(end.status);
    }
    exit_rank(end.status);
}

std::uint16_t AgentClient::probe_port() const
{
    return own_lane().address ? plan_->node(node_of(identity_.rank)).probe_port : 0;
}

plan::Nic AgentClient::own_lane() const
{
    const plan::Location place = welcome_.placement.location_of(identity_.rank);
    const plan::NodePlan node = plan_->node(place.node);
    return node.nics.at(node.nic_of(place.local_rank));
}

} // namespace moor::client
