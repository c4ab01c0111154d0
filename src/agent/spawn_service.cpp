#include "agent/spawn_service.hpp"

#include "agent/task_launcher.hpp"
#include "os/affinity.hpp"
#include "os/host.hpp"
#include "os/mapping.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"

#include <sys/prctl.h>

#include <csignal>

namespace moor::agent {
namespace {

namespace spawn = rpc::spawn;

// Slurm sets these on each node, for the GPUs and the network services that a step has there.
bool names_devices(const std::string& entry)
{
    return os::name_matches(
        entry, {"*_VISIBLE_DEVICES", "CUDA_MPS_*", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "SLINGSHOT_*"});
}

// Such a variable is not carried to another node.
bool describes_node(const std::string& entry)
{
    return names_devices(entry) || os::is_login_variable(entry) || os::name_matches(entry, {"SLURM*"});
}

} // namespace

SpawnService::SpawnService(os::EventLoop& loop, Children& children, const rpc::AgentConfig& brief,
                           rpc::HubConnection& hub, const LocalRanks& slots)
    : loop_(loop), children_(children), brief_(brief), hub_(hub), slots_(slots)
{
}

void SpawnService::take_caller(std::unique_ptr<rpc::AsyncConnection> line, const rpc::SpawnMessage& post)
{
    const auto caller = callers_.insert(callers_.end(), {std::move(line)});
    caller->line->set_handlers(handlers_for(caller));
    pass_up(*caller, post);
}

rpc::AsyncConnection::Handlers SpawnService::handlers_for(Callers::iterator caller)
{
    return {[this, caller](const rpc::Frame& frame) { pass_up(*caller, frame.as<rpc::SpawnMessage>()); },
            [this, caller](const std::string&) { part_with(caller); }};
}

void SpawnService::pass_up(Caller& caller, rpc::SpawnMessage post)
{
    if (auto* spawn = std::get_if<spawn::SpawnJob>(&post.body)) {
        spawn->launcher_hosts = brief_.command.hosts;
    }
    if (std::holds_alternative<spawn::ChildOutcome>(post.body)) {
        post.rpc_id = caller.brood;
        caller.has_reported = true;
    } else if (std::holds_alternative<rpc::Hang>(post.body)) {
        post.rpc_id = caller.brood;
    } else if (std::holds_alternative<spawn::CloseRpc>(post.body)) {
        caller.threads.erase(post.rpc_id);
        routes_.erase(post.rpc_id);
    } else {
        caller.threads.insert(post.rpc_id);
        routes_[post.rpc_id] = &caller;
    }
    hub_.send(post);
}

void SpawnService::part_with(Callers::iterator caller)
{
    if (caller->brood != 0 && !caller->has_reported) {
        pass_up(*caller, {0, spawn::ChildOutcome{
                                 true, 1, fmt::format("its hub on {} has been killed", brief_.node_name)}});
    }
    while (!caller->threads.empty()) {
        pass_up(*caller, {*caller->threads.begin(), spawn::CloseRpc{}});
    }
    callers_.erase(caller);
}

void SpawnService::hear_hub(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::begin_run) {
        node_ = frame.as<rpc::BeginRun>().node;
        commit_.clear();
    } else if (frame.kind == rpc::Kind::commit_plan) {
        commit_ = frame.body;
    } else if (frame.kind == rpc::Kind::signal) {
        for (const Caller& caller : callers_) {
            if (caller.brood != 0) {
                caller.line->send(frame.as<rpc::Signal>());
            }
        }
    } else if (frame.kind == rpc::Kind::spawn_message) {
        const auto post = frame.as<rpc::SpawnMessage>();
        try {
            obey(post);
        } catch (const Error& error) {
            hub_.send(rpc::SpawnMessage{
                post.rpc_id,
                spawn::ChildOutcome{true, 1, fmt::format("on {}: {}", brief_.node_name, error.what())}});
        }
    }
}

void SpawnService::obey(const rpc::SpawnMessage& post)
{
    if (const auto* hub = std::get_if<spawn::StartHub>(&post.body)) {
        open_hub(post.rpc_id, *hub);
    } else if (const auto* agent = std::get_if<spawn::StartAgents>(&post.body)) {
        start_agent(post.rpc_id, *agent);
    } else if (std::holds_alternative<spawn::EndChild>(post.body)) {
        dismiss(post.rpc_id);
    } else if (const auto route = routes_.find(post.rpc_id); route != routes_.end()) {
        route->second->line->send(post);
    }
}

void SpawnService::open_hub(rpc::RpcId brood, const spawn::StartHub& order)
{
    const PortRange ports = brief_.network_options.policy(order.environment).ports.value_or(PortRange{});
    rpc::HubProcess hub = rpc::start_child_job_hub(order.spans_nodes ? std::optional(ports) : std::nullopt,
                                                   stream(STDERR_FILENO));
    if (order.spans_nodes) {
        hub.contact.addresses = os::own_addresses();
    }
    const auto caller = callers_.insert(callers_.end(), {nullptr, {}, brood});
    caller->line = std::make_unique<rpc::AsyncConnection>(
        loop_, rpc::Connection(std::move(hub.starter_socket)), handlers_for(caller));
    hub_.send(rpc::SpawnMessage{brood, spawn::HubStarted{hub.contact}});
}

void SpawnService::start_agent(rpc::RpcId brood, const spawn::StartAgents& order)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1); // for what a dismissed brood leaves behind
    const rpc::AgentConfig brief = brief_for(brood, order);
    const auto agent = agents_.emplace(brood, BroodAgent{});
    const int streams = brief.command.streams.are_relayed ? rpc::inherited::streams : -1;
    const pid_t child = order.is_on_new_hosts ? send_envoy({brief, order.node_ranks}, agent->second.trouble)
                                              : rpc::start_child_job_agent(brief, stream(STDOUT_FILENO),
                                                                           stream(STDERR_FILENO), streams);
    agent->second.process = os::Process(child);
    agent->second.watch = children_.await(child, [this, agent, node_name = brief.node_name](int wait_status) {
        char trouble[2048] = {};
        if (agent->second.trouble && pread(agent->second.trouble.get(), trouble, sizeof trouble - 1, 0) > 0) {
            hub_.send(rpc::SpawnMessage{agent->first, spawn::ChildOutcome{true, 1, trouble}});
        }
        hub_.send(rpc::SpawnMessage{agent->first,
                                    spawn::AgentEnded{node_name, os::describe_wait_status(wait_status)}});
        agents_.erase(agent);
    });
}

pid_t SpawnService::send_envoy(const rpc::RemoteSpawnConfig& envoy, os::Descriptor& trouble) const
{
    trouble = os::create_memfd(0);
    const os::Descriptor output = brief_.command.streams.are_relayed
                                      ? open_stream({envoy.agent_config.ranks.front(), false}, false)
                                      : os::Descriptor();
    return rpc::start_remote_spawn(envoy, output ? output.get() : stream(STDOUT_FILENO),
                                   stream(STDERR_FILENO), trouble.get());
}

// A brood's ranks die with their agent, and its hub with its lifeline.
void SpawnService::dismiss(rpc::RpcId brood)
{
    const auto [first, end] = agents_.equal_range(brood);
    std::for_each(first, end, [](const auto& entry) { entry.second.process.signal(SIGKILL); });
    agents_.erase(first, end);
    if (const auto hub = std::ranges::find(callers_, brood, &Caller::brood); hub != callers_.end()) {
        hub->brood = 0;
        part_with(hub);
    }
}

rpc::AgentConfig SpawnService::brief_for(rpc::RpcId brood, const spawn::StartAgents& order) const
{
    rpc::AgentConfig brief = {order.hub_contact,
                              order.hub_contact.agent_socket(order.node_ranks.at(0).ranks.front()),
                              order.node_ranks.at(0).node_name, order.node_ranks.at(0).ranks};
    for (const rpc::Program& program : order.spawn.programs) {
        brief.size += program.ranks;
    }
    brief.nodes = order.nodes;
    brief.network_options = brief_.network_options;
    follow_plan(brief.network_options, order.is_on_new_hosts);
    brief.environment = environment_for(order);
    brief.task_parent = rpc::TaskParent::agent;
    brief.parent_pid = order.is_on_new_hosts ? 0 : getpid();
    brief.command = brief_.command;
    brief.command.hosts.clear();
    brief.command.programs = order.spawn.programs;
    brief.command.binding = order.spawn.binding;

    using Reach = rpc::SpawnInfo::NetworkScope;
    brief.spawn_info = {brood, order.has_remote_peers ? Reach::other_nodes : Reach::own_job,
                        order.spawn.limits};
    // Under another launcher, the job has only the CPUs that its tasks were given.
    if (brief_.task_parent != rpc::TaskParent::agent && !order.is_on_new_hosts) {
        for (const LocalRank& slot : slots_) {
            for (const unsigned cpu : slot.cpus.list()) {
                brief.spawn_info.cpus.add(cpu);
            }
        }
    }
    return brief;
}

os::Environment SpawnService::environment_for(const spawn::StartAgents& order) const
{
    os::Environment environment = order.spawn.environment;
    if (order.node_ranks.at(0).node_name != order.spawn.root_node) {
        std::erase_if(environment, describes_node);
        std::ranges::copy_if(brief_.environment, std::back_inserter(environment), describes_node);
    }
    if (order.is_on_new_hosts &&
        !slurm::Allocation::from(environment).job.empty()) { // its step there has its own
        std::erase_if(environment, names_devices);
    }
    // They tell a process which task of the first job it is.
    os::unset_variables(environment, {"MOOR_RANK*", "PMI_*", "PMIX_*", "SLURM_PROCID", "SLURM_LOCALID",
                                      "SLURM_TASK_PID", "SLURM_CPU_BIND*"});
    return environment;
}

// A brood proves its network anew, but has only the one to choose from.
void SpawnService::follow_plan(rpc::NetworkOptions& wishes, bool is_elsewhere) const
{
    if (commit_.empty()) {
        return;
    }
    const Encoded image = decode<rpc::CommitPlan>(commit_).image;
    const plan::Plan plan(image);
    wishes.provider = plan.provider();
    std::string interfaces;
    for (const plan::Nic& lane : plan.node(node_).nics) {
        interfaces += interfaces.empty() ? "" : ",";
        interfaces += lane.address && !is_elsewhere ? lane.address.host() : lane.interface;
    }
    wishes.iface = interfaces;
}

// Under another launcher, the job's output is what a rank has lent.
int SpawnService::stream(int number) const
{
    const auto lender =
        std::ranges::find_if(slots_, [](const LocalRank& slot) { return slot.streams.size() == 2; });
    return lender != slots_.end() ? lender->streams[number - STDOUT_FILENO].get() : number;
}

void enter_family(const rpc::SpawnInfo& lineage)
{
    os::apply_limits(lineage.limits);
    if (!lineage.cpus.empty()) {
        os::bind_to_cpus(lineage.cpus);
    }
}

} // namespace moor::agent
