#include "client/agent_client.hpp"

#include "os/host.hpp"
#include "os/process.hpp"
#include "rpc/address_table.hpp"
#include "rpc/daemons.hpp"
#include "rpc/health_messages.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <unordered_set>

namespace moor::client {
namespace {

// The longest that one thread holds the mutex while it waits for a message.
constexpr auto lock_period = std::chrono::milliseconds(100);

// How long to wait for the reply to an abort. The agent may be stopped, or the hub's node may be down.
constexpr int periods_for_abort = 50;

constexpr std::size_t max_relayed_signals = 4096;

} // namespace

AgentClient::AgentClient(os::Descriptor agent, Launcher launcher)
    : agent_(std::move(agent)), launcher_(std::move(launcher))
{
}

std::unique_ptr<AgentClient> AgentClient::join(os::Descriptor agent, Rank rank, Launcher& launcher)
{
    std::unique_ptr<AgentClient> client(new AgentClient(std::move(agent), std::move(launcher)));
    std::optional<rpc::Frame> answer;
    try {
        const os::Environment environment = environment_for_prober();
        client->send(rpc::Join{rank, environment,
                               std::chrono::seconds(settings::integer(settings::late_report)),
                               std::chrono::seconds(settings::integer(settings::link_timeout)),
                               os::own_gpu_access(environment)});
        while (!answer || answer->kind == rpc::Kind::start_fork_server) {
            answer = client->receive(lock_period);
        }
    } catch (const Error& error) {
        client->abort(1, error.what());
    }
    if (answer->kind == rpc::Kind::use_pmix) {
        launcher = std::move(client->launcher_);
        return nullptr;
    }

    const rpc::JoinReply& reply = client->join_reply_ = answer->as<rpc::JoinReply>();
    client->identity_ = {reply.job,
                         rank,
                         reply.placement.size(),
                         client->launcher_.application,
                         reply.token,
                         client->launcher_.universe,
                         reply.spawn_id,
                         reply.agent_socket};
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        if (reply.wants_streams && fcntl(stream, F_GETFD) == 0) {
            client->agent_.send(rpc::Kind::pass_stream, os::Descriptor(dup(stream)));
        }
    }
    client->local_ranks_ = reply.placement.ranks_on(client->node_of(rank));
    if (reply.shares_memory) {
        client->shared_memory_ = client->agent_.take_file();
    }
    if (reply.uses_network) {
        client->hidden_filters_.emplace();
    }
    return client;
}

std::string AgentClient::node_name(NodeId node) const
{
    if (node == node_of(identity_.rank)) {
        return join_reply_.node_name;
    }
    return plan_ ? plan_->node(node).name : fmt::format("node {}", plan::index_of(node));
}

// The components of a heterogeneous job count as different nodes even if they share one, so a repeated id is
// incremented until it is unique.
std::vector<std::uint64_t> AgentClient::host_ids() const
{
    if (!plan_) {
        return {join_reply_.host_id};
    }
    std::vector<std::uint64_t> ids;
    std::unordered_set<std::uint64_t> taken;
    for (std::uint32_t node = 0; node < plan_->node_count(); node++) {
        std::uint64_t id = plan_->node(NodeId{node}).host_id;
        while (!taken.insert(id).second) {
            id++;
        }
        ids.push_back(id);
    }
    return ids;
}

std::vector<plan::Rail> AgentClient::await_rails()
{
    while (!plan_) {
        receive(lock_period);
    }
    return plan_->rails_of(identity_.rank);
}

plan::FabricAddress AgentClient::next_address()
{
    send(rpc::Kind::new_port);
    const std::uint16_t port = await(rpc::Kind::new_port).as<rpc::NewPort>().port;
    if (port == 0) {
        fail("another program has taken the port of rank {} on {}, and the job's range has no other\n"
             "  try: a wider range in MOOR_PORTS, or in ports= in plugstack.conf",
             identity_.rank, join_reply_.node_name);
    }
    return own_nic().rail(plan_->provider(), port).address;
}

void AgentClient::publish_address(const plan::FabricAddress& address)
{
    hidden_filters_.reset();
    rpc::PublishAddresses published;
    if (address != plan_->rail_of(identity_.rank).address) {
        published.addresses.push_back({identity_.rank, address});
    }
    send(published);
    await(rpc::Kind::address_table_file);
    address_table_ = os::Mapping::read_only(agent_.take_file());
}

plan::FabricAddress AgentClient::address_of(Rank rank) const
{
    if (auto listed = rpc::find_rank_address(
            {address_table_.data(), static_cast<std::size_t>(address_table_.size())}, rank)) {
        return plan_->opaque() ? *listed : plan::with_ipv6_scope(std::move(*listed), own_nic().index);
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

void AgentClient::poll_while_running()
{
    try {
        poll_agent();
    } catch (const Error&) {
        if (!agent_.is_closed()) {
            throw;
        }
    }
}

void AgentClient::send_while_running(const rpc::Packet& packet)
{
    if (agent_.can_send_now()) { // not if the agent has long been stopped
        send(packet);
    }
}

std::optional<Encoded> AgentClient::take_relayed_signal()
{
    if (relayed_signals_.empty()) {
        return std::nullopt;
    }
    Encoded signal = std::move(relayed_signals_.front());
    relayed_signals_.pop_front();
    return signal;
}

void AgentClient::enter_fence()
{
    flush_output(); // after the fence, another rank's failure may kill this one at any moment
    is_fence_complete_ = false;
    send(rpc::Kind::enter_fence);
}

bool AgentClient::await_fence(Duration timeout)
{
    if (!is_fence_complete_) {
        receive(std::min<Duration>(timeout, lock_period));
    }
    if (is_fence_complete_ && launcher_.manager) {
        launcher_.manager.reset(); // launchers treat an exit before PMI's finalize as a crash
    }
    return is_fence_complete_;
}

void AgentClient::go_idle()
{
    flush_output();
    send(rpc::Kind::idle);
    await(rpc::Kind::idle);
    launcher_.manager.reset(); // as after the fence
}

// If the agent has gone, there is nothing left to wait for.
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
            receive(lock_period);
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
    await(rpc::Kind::rejoin); // or a rank that gets a message from this one could still pass the old fence
}

void AgentClient::abort(int status, std::string_view message)
{
    flush_output();
    mutex_.lock(); // never unlocked, so that no other thread sends anything more
    if (launcher_.manager) {
        os::await_output_drained(); // any rank may have the launcher end the job from now on
    }
    try {
        agent_.send(rpc::Abort{status, std::string(message)});
        for (int count = 0; count < periods_for_abort && !agent_.is_closed(); count++) {
            const std::optional<rpc::Frame> frame = agent_.receive(lock_period);
            if (frame && frame->kind == rpc::Kind::end_job) {
                const rpc::EndJob end = frame->as<rpc::EndJob>();
                if (end.text.empty() && launcher_.offers_pmix) {
                    launcher_.abort(end.status, false);
                }
                exit_with_job(end);
            }
        }
    } catch (const std::exception&) { // the message below is the one that matters
    }

    // If the agent's death is about to kill this task, the connection closes a moment earlier. Wait for the
    // signal, and print nothing.
    if (int signal = 0; agent_.is_closed() && prctl(PR_GET_PDEATHSIG, &signal) == 0 && signal == SIGKILL) {
        sleep(1);
    }
    exit_with_job({status, std::string(message)});
}

void AgentClient::send(const rpc::Packet& packet)
{
    const std::lock_guard lock(mutex_);
    agent_.send(packet);
}

// Handles the messages that can arrive at any time. Every frame is also returned to the caller.
std::optional<rpc::Frame> AgentClient::receive(Duration timeout)
{
    const std::lock_guard lock(mutex_);
    std::optional<rpc::Frame> frame = agent_.receive(timeout);
    if (!frame) {
        if (agent_.is_closed()) {
            fail("the job's agent on {} has gone\n"
                 "  likely cause: it was killed, by a person or for lack of memory",
                 os::own_host_name());
        }
    } else if (frame->kind == rpc::Kind::end_job) {
        exit_with_job(frame->as<rpc::EndJob>());
    } else if (frame->kind == rpc::Kind::start_fork_server) {
        rpc::start_fork_server(rpc::CallerLocation::library, agent_.take_file());
    } else if (frame->kind == rpc::Kind::fence_complete) {
        is_fence_complete_ = true;
    } else if (frame->kind == rpc::Kind::ranks_exited) {
        const std::vector<Rank> ranks = frame->as<rpc::RanksExited>().ranks;
        exited_ranks_.insert(ranks.begin(), ranks.end());
    } else if (frame->kind == rpc::Kind::spawned_jobs) {
        spawned_jobs_ = frame->as<rpc::SpawnedJobs>();
    } else if (frame->kind == rpc::Kind::query_rank_states) {
        has_state_query_ = true;
    } else if (frame->kind == rpc::Kind::network_failed) {
        network_failure_ = frame->as<rpc::NetworkFailed>().reason;
    } else if (frame->kind == rpc::Kind::rail_advice) {
        latest_advice_ = frame->as<rpc::RailAdvice>().routing;
        first_advice_ = first_advice_.value_or(latest_advice_);
    } else if (frame->kind == rpc::Kind::relayed_signal && relayed_signals_.size() < max_relayed_signals) {
        relayed_signals_.push_back(frame->as<rpc::RelayedSignal>().bytes);
    } else if (frame->kind == rpc::Kind::plan_file) {
        plan_image_ = std::make_shared<os::Mapping>(os::Mapping::read_only(agent_.take_file()));
        plan_.emplace(std::span(plan_image_->data(), plan_image_->size()));
    }
    return frame;
}

rpc::Frame AgentClient::await(rpc::Kind kind)
{
    while (true) {
        if (std::optional<rpc::Frame> frame = receive(lock_period); frame && frame->kind == kind) {
            return std::move(*frame);
        }
    }
}

void AgentClient::exit_with_job(const rpc::EndJob& end)
{
    if (launcher_.survives_job) {
        fail("{}", end.text.empty() ? "see the message above" : end.text);
    }
    if (!end.text.empty()) {
        flush_output();
        report(end.text);
        launcher_.abort(end.status, true);
    } else {
        launcher_.on_job_ended(end.status);
    }
    exit_rank(end.status);
}

std::uint16_t AgentClient::probe_port() const
{
    return own_nic().address ? plan_->node(node_of(identity_.rank)).probe_port : 0;
}

plan::Nic AgentClient::own_nic() const
{
    const plan::Location location = join_reply_.placement.location_of(identity_.rank);
    const plan::NodePlan node = plan_->node(location.node);
    return node.nics.at(node.nic_of(location.local_rank));
}

} // namespace moor::client
