#include "agent/spawn_service.hpp"

#include "agent/output_stream.hpp"
#include "os/affinity.hpp"
#include "os/mapping.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

namespace moor::agent {
namespace {

namespace spawn = rpc::spawn;

// Slurm sets these on each node, for the GPUs and the network services that a step has there.
bool is_device_variable(const std::string& entry)
{
    return os::name_matches(
        entry, {"*_VISIBLE_DEVICES", "CUDA_MPS_*", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "SLINGSHOT_*"});
}

// These variables are valid only on the node that set them.
bool is_node_variable(const std::string& entry)
{
    return is_device_variable(entry) || os::is_login_variable(entry) || os::name_matches(entry, {"SLURM*"});
}

} // namespace

SpawnService::SpawnService(os::EventLoop& loop, std::shared_ptr<ForkServer>& fork_server,
                           const rpc::AgentConfig& config, rpc::HubConnection& hub, const LocalRanks& ranks)
    : loop_(loop), fork_server_(fork_server), config_(config), hub_(hub), ranks_(ranks)
{
}

// Any process of the user can reach the socket, also one of another job that is confined to a container.
void SpawnService::add_client(LocalListener::Client caller, const rpc::SpawnMessage& message)
{
    const auto rank = std::ranges::find_if(ranks_, [&](const LocalRank& local) {
        return local.connection && local.state != LocalRank::State::waiting &&
               local.mpi_process.id() == caller.pid;
    });
    if (rank == ranks_.end()) {
        return;
    }
    // An agent that a rank has started is in that rank's container, so it cannot judge the others.
    const bool is_in_container =
        config_.task_parent != rpc::TaskParent::other_launcher && !os::sees_same_files(caller.pid);
    const auto client = clients_.insert(clients_.end(), {.connection = std::move(caller.connection),
                                                         .is_in_container = is_in_container,
                                                         .run = rank->run,
                                                         .pid = caller.pid});
    client->connection->set_handlers(handlers_for(client));
    forward_to_hub(*client, message);
}

rpc::AsyncConnection::Handlers SpawnService::handlers_for(Clients::iterator client)
{
    const auto received = [this, client](const rpc::Frame& frame) {
        if (frame.kind == rpc::Kind::log_record) {
            hub_.send(frame.as<rpc::LogRecord>());
        } else {
            forward_to_hub(*client, frame.as<rpc::SpawnMessage>());
        }
    };
    return {received, [this, client](const std::string&) { remove_client(client); }};
}

void SpawnService::forward_to_hub(Client& client, rpc::SpawnMessage message)
{
    if (auto* spawn = std::get_if<spawn::SpawnJob>(&message.body)) {
        prepare_spawn(client, *spawn);
    }
    if (std::holds_alternative<spawn::ChildOutcome>(message.body)) {
        message.rpc_id = client.spawn_id;
        client.has_reported = true;
    } else if (std::holds_alternative<rpc::Hang>(message.body)) {
        message.rpc_id = client.spawn_id;
    } else if (std::holds_alternative<spawn::CloseRpc>(message.body)) {
        client.rpc_ids.erase(message.rpc_id);
        routes_.erase(message.rpc_id);
    } else {
        client.rpc_ids.insert(message.rpc_id);
        routes_[message.rpc_id] = &client;
    }
    hub_.send(message);
}

void SpawnService::prepare_spawn(Client& client, spawn::SpawnJob& spawn)
{
    spawn.is_from_container = spawn.is_from_container || client.is_in_container;
    if (!spawn.is_from_container) { // a host that has no ranks has no container either
        spawn.launcher_hosts = config_.command.hosts;
    }

    // A run without a network has had no need of a fork server. Only the first job's agents start children.
    if (config_.spawn_info.spawn_id == 0 && client.run > (fork_server_ ? fork_server_->run() : 0)) {
        fork_server_ =
            std::make_shared<ForkServer>(loop_, client.pid, client.run, [&](const os::Descriptor& socket) {
                client.connection->send(rpc::Kind::start_fork_server, socket);
            });
    }
}

ForkServer& SpawnService::fork_server() const
{
    if (!fork_server_) {
        fail("no rank is using MPI there");
    }
    return *fork_server_;
}

void SpawnService::require_container(const std::string& node_name, bool is_new_host) const
{
    if (is_new_host || !fork_server().is_in_container()) {
        fail("the parent runs in a container, and the job has none on {}\n"
             "  try: start a rank in the container there, or spawn from a rank outside it",
             node_name);
    }
}

void SpawnService::end_child_jobs()
{
    agents_.clear();
    routes_.clear();
    clients_.clear();
}

void SpawnService::remove_client(Clients::iterator client)
{
    if (client->spawn_id != 0 && !client->has_reported) {
        forward_to_hub(*client,
                       {0, spawn::ChildOutcome{
                               true, 1, fmt::format("its hub on {} has been killed", config_.node_name)}});
    }
    while (!client->rpc_ids.empty()) {
        forward_to_hub(*client, {*client->rpc_ids.begin(), spawn::CloseRpc{}});
    }
    clients_.erase(client);
}

void SpawnService::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::begin_run) {
        node_ = frame.as<rpc::BeginRun>().node;
        committed_plan_.clear();
    } else if (frame.kind == rpc::Kind::commit_plan) {
        committed_plan_ = frame.body;
    } else if (frame.kind == rpc::Kind::signal) {
        for (const Client& client : clients_) {
            if (client.spawn_id != 0) {
                client.connection->send(frame.as<rpc::Signal>());
            }
        }
    } else if (frame.kind == rpc::Kind::spawn_message) {
        const auto message = frame.as<rpc::SpawnMessage>();
        try {
            on_spawn_message(message);
        } catch (const Error& error) {
            hub_.send(rpc::SpawnMessage{
                message.rpc_id,
                spawn::ChildOutcome{true, 1, fmt::format("on {}: {}", config_.node_name, error.what())}});
        }
    }
}

void SpawnService::on_spawn_message(const rpc::SpawnMessage& message)
{
    if (const auto* hub = std::get_if<spawn::StartHub>(&message.body)) {
        start_child_hub(message.rpc_id, *hub);
    } else if (const auto* agent = std::get_if<spawn::StartAgents>(&message.body)) {
        start_child_agent(message.rpc_id, *agent);
    } else if (std::holds_alternative<spawn::EndChild>(message.body)) {
        end_child_job(message.rpc_id);
    } else if (const auto route = routes_.find(message.rpc_id); route != routes_.end()) {
        route->second->connection->send(message);
    }
}

void SpawnService::start_child_hub(rpc::RpcId spawn_id, const spawn::StartHub& request)
{
    // The hub gets the rank's environment, and so can be made to run anything.
    if (request.is_from_container) {
        require_container(config_.node_name, false);
    }
    const rpc::HubListener listener = config_.network_options.hub_listener(request.environment);
    std::unique_ptr<ForkServer::Child> process;
    const auto start = [&](const rpc::Daemon& daemon) { // its exit shows as the end of its connection
        process = fork_server().start(daemon, [](const rpc::DaemonEnded&) {});
    };
    rpc::HubProcess hub = rpc::start_child_job_hub(
        start, request.environment, request.spans_nodes ? std::optional(listener) : std::nullopt,
        job_stream(STDERR_FILENO));
    const auto client = clients_.insert(clients_.end(), {nullptr, {}, spawn_id});
    client->is_in_container =
        config_.task_parent != rpc::TaskParent::other_launcher && fork_server().is_in_container();
    client->hub_process = std::move(process);
    client->connection = std::make_unique<rpc::AsyncConnection>(
        loop_, rpc::Connection(std::move(hub.starter_socket)), handlers_for(client));
    put_fastest_rails_last(hub.contact.addresses);
    hub_.send(rpc::SpawnMessage{spawn_id, spawn::HubStarted{hub.contact}});
}

void SpawnService::put_fastest_rails_last(std::vector<IpAddress>& addresses) const
{
    if (committed_plan_.empty()) {
        return;
    }
    const Encoded image = decode<rpc::CommitPlan>(committed_plan_).image;
    const plan::Plan plan(image);
    const plan::NodePlan node = plan.node(node_);
    for (std::size_t rail = plan.rails().count(); rail-- > 0;) {
        for (const plan::Nic& nic : rail == 0 ? node.nics : std::vector{node.nic(rail, 0)}) {
            std::stable_partition(addresses.begin(), addresses.end(), [&](const IpAddress& one) {
                return !nic.address || one.host() != nic.address.host();
            });
        }
    }
}

void SpawnService::start_child_agent(rpc::RpcId spawn_id, const spawn::StartAgents& request)
{
    if (request.spawn.is_from_container) {
        require_container(request.node_ranks.at(0).node_name, request.is_on_new_hosts);
    }
    const rpc::AgentConfig config = child_config(spawn_id, request);
    const auto agent = agents_.emplace(spawn_id, ChildAgent{});
    const auto on_exit = [this, agent, node_name = config.node_name](const rpc::DaemonEnded& end) {
        char written[2048] = {};
        const bool has_written = pread(agent->second.error_file.get(), written, sizeof written - 1, 0) > 0;
        if (const std::string error = has_written ? written : end.error; !error.empty()) {
            hub_.send(rpc::SpawnMessage{agent->first, spawn::ChildOutcome{true, 1, error}});
        }
        hub_.send(rpc::SpawnMessage{agent->first,
                                    spawn::AgentEnded{node_name, os::describe_wait_status(end.wait_status)}});
        agents_.erase(agent);
    };
    const auto start = [&](const rpc::Daemon& daemon) {
        agent->second.process = fork_server().start(daemon, on_exit);
    };
    if (request.is_on_new_hosts) {
        start_remote_spawn(start, {config, request.node_ranks}, agent->second.error_file);
    } else {
        rpc::start_child_job_agent(start, config, job_stream(STDOUT_FILENO), job_stream(STDERR_FILENO),
                                   config.command.streams.are_relayed ? rpc::inherited::streams : -1);
    }
}

void SpawnService::start_remote_spawn(const rpc::DaemonStarter& start, const rpc::RemoteSpawnConfig& remote,
                                      os::Descriptor& error_file) const
{
    error_file = os::create_memfd(0);
    const os::Descriptor output = config_.command.streams.are_relayed
                                      ? open_output_stream({remote.agent_config.ranks.front(), false}, false)
                                      : os::Descriptor();
    rpc::start_remote_spawn(start, remote, output ? output.get() : job_stream(STDOUT_FILENO),
                            job_stream(STDERR_FILENO), error_file.get());
}

// A child job's ranks die with their agent, and its hub exits when its connection to this agent closes.
void SpawnService::end_child_job(rpc::RpcId spawn_id)
{
    const auto [first, end] = agents_.equal_range(spawn_id);
    for (auto agent = first; agent != end; ++agent) {
        if (agent->second.process) {
            agent->second.process->kill();
        }
    }
    agents_.erase(first, end);
    if (const auto hub = std::ranges::find(clients_, spawn_id, &Client::spawn_id); hub != clients_.end()) {
        hub->spawn_id = 0;
        remove_client(hub);
    }
}

rpc::AgentConfig SpawnService::child_config(rpc::RpcId spawn_id, const spawn::StartAgents& request) const
{
    rpc::AgentConfig config = {request.hub_contact,
                               request.hub_contact.agent_socket(request.node_ranks.at(0).ranks.front()),
                               request.node_ranks.at(0).node_name, request.node_ranks.at(0).ranks};
    for (const rpc::Program& program : request.spawn.programs) {
        config.size += program.ranks;
    }
    config.nodes = request.nodes;
    config.network_options = config_.network_options;
    restrict_to_own_network(config.network_options, request.is_on_new_hosts);
    config.environment = child_environment(request);
    config.task_parent = rpc::TaskParent::agent;
    config.command = config_.command;
    config.command.hosts.clear();
    config.command.programs = request.spawn.programs;
    config.command.binding = request.spawn.binding;

    using NetworkScope = rpc::SpawnInfo::NetworkScope;
    config.spawn_info = {spawn_id,
                         request.has_remote_peers ? NetworkScope::other_nodes : NetworkScope::own_job,
                         request.spawn.limits};
    // Under another launcher, the job has only the CPUs that its tasks were given.
    if (config_.task_parent != rpc::TaskParent::agent && !request.is_on_new_hosts) {
        for (const LocalRank& local : ranks_) {
            for (const unsigned cpu : local.cpus.list()) {
                config.spawn_info.cpus.add(cpu);
            }
        }
    }
    return config;
}

os::Environment SpawnService::child_environment(const spawn::StartAgents& request) const
{
    os::Environment environment = request.spawn.environment;
    if (request.node_ranks.at(0).node_name != request.spawn.root_node) {
        std::erase_if(environment, is_node_variable);
        std::ranges::copy_if(config_.environment, std::back_inserter(environment), is_node_variable);
    }
    // On new hosts the child job gets a Slurm step of its own, which sets the device variables itself.
    if (request.is_on_new_hosts && !slurm::Allocation::from(environment).job.empty()) {
        std::erase_if(environment, is_device_variable);
    }
    // These variables would identify a child process as a task of the launched job.
    os::unset_variables(environment, {"MOOR_RANK*", "PMI_*", "PMIX_*", "SLURM_PROCID", "SLURM_LOCALID",
                                      "SLURM_TASK_PID", "SLURM_CPU_BIND*"});
    return environment;
}

// A child job probes its network again, but may choose only the parent's providers and interfaces, in
// the same order. A rail that outranks the parent's first is left out, or it could become the child's.
void SpawnService::restrict_to_own_network(rpc::NetworkOptions& options, bool is_on_new_hosts) const
{
    if (committed_plan_.empty()) {
        return;
    }
    const Encoded image = decode<rpc::CommitPlan>(committed_plan_).image;
    const plan::Plan plan(image);
    const plan::NodePlan node = plan.node(node_);
    std::vector<std::string> providers;
    std::vector<std::string> interfaces;
    for (std::size_t rail = 0; rail < plan.rails().count(); rail++) {
        if (plan.rails().is_preferred(rail)) {
            continue;
        }
        add_once(providers, plan.provider(rail));
        for (const plan::Nic& nic : rail == 0 ? node.nics : std::vector{node.nic(rail, 0)}) {
            interfaces.push_back(nic.address && !is_on_new_hosts ? nic.address.host() : nic.interface);
        }
    }
    options.provider = join(providers, ",");
    options.iface = join(interfaces, ",");
}

// The descriptor for the job's stdout or stderr. Under another launcher than mpiexec, the agent has no such
// streams of its own, and uses those that a rank has passed to it.
int SpawnService::job_stream(int number) const
{
    const auto owner =
        std::ranges::find_if(ranks_, [](const LocalRank& local) { return local.streams.size() == 2; });
    return owner != ranks_.end() ? owner->streams[number - STDOUT_FILENO].get() : number;
}

void apply_spawn_info(const rpc::SpawnInfo& info)
{
    os::apply_limits(info.limits);
    if (!info.cpus.empty()) {
        os::bind_to_cpus(info.cpus);
    }
}

} // namespace moor::agent
