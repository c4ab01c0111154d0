#include "agent/nursery.hpp"

#include "agent/spawner.hpp"
#include "base/error.hpp"
#include "base/mapping.hpp"
#include "boot/allocation.hpp"
#include "boot/launch.hpp"
#include "boot/socket.hpp"

#include <sys/prctl.h>

#include <csignal>

namespace moor::agent {
namespace {

namespace post = boot::post;

// Slurm sets these on each node, for the GPUs and the network services that a step has there.
bool names_devices(const std::string& entry)
{
    return boot::is_named(
        entry, {"*_VISIBLE_DEVICES", "CUDA_MPS_*", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "SLINGSHOT_*"});
}

// Such a variable is not carried to another node.
bool describes_node(const std::string& entry)
{
    return names_devices(entry) || boot::describes_login(entry) || boot::is_named(entry, {"SLURM*"});
}

} // namespace

Nursery::Nursery(boot::Loop& loop, Children& children, const boot::AgentBrief& brief, Uplink& hub,
                 const Slots& slots)
    : loop_(loop), children_(children), brief_(brief), hub_(hub), slots_(slots)
{
}

void Nursery::take_caller(std::unique_ptr<boot::Line> line, const boot::Post& post)
{
    const auto caller = callers_.insert(callers_.end(), {std::move(line)});
    caller->line->hand_over(handlers_for(caller));
    pass_up(*caller, post);
}

boot::Line::Handlers Nursery::handlers_for(Callers::iterator caller)
{
    return {[this, caller](const boot::Frame& frame) { pass_up(*caller, frame.as<boot::Post>()); },
            [this, caller](const std::string&) { part_with(caller); }};
}

void Nursery::pass_up(Caller& caller, boot::Post post)
{
    if (auto* spawn = std::get_if<post::Spawn>(&post.body)) {
        spawn->offered = brief_.command.hosts;
    }
    if (std::holds_alternative<post::Outcome>(post.body)) {
        post.thread = caller.brood;
        caller.has_reported = true;
    } else if (std::holds_alternative<boot::Standstill>(post.body)) {
        post.thread = caller.brood;
    } else if (std::holds_alternative<post::Hangup>(post.body)) {
        caller.threads.erase(post.thread);
        routes_.erase(post.thread);
    } else {
        caller.threads.insert(post.thread);
        routes_[post.thread] = &caller;
    }
    hub_.send(post);
}

void Nursery::part_with(Callers::iterator caller)
{
    if (caller->brood != 0 && !caller->has_reported) {
        pass_up(*caller,
                {0, post::Outcome{true, 1, fmt::format("its hub on {} has been killed", brief_.node_name)}});
    }
    while (!caller->threads.empty()) {
        pass_up(*caller, {*caller->threads.begin(), post::Hangup{}});
    }
    callers_.erase(caller);
}

void Nursery::hear_hub(const boot::Frame& frame)
{
    if (frame.kind == boot::Kind::begin) {
        node_ = frame.as<boot::Begin>().node;
        commit_.clear();
    } else if (frame.kind == boot::Kind::commit) {
        commit_ = frame.body;
    } else if (frame.kind == boot::Kind::signal) {
        for (const Caller& caller : callers_) {
            if (caller.brood != 0) {
                caller.line->send(frame.as<boot::Signal>());
            }
        }
    } else if (frame.kind == boot::Kind::post) {
        const auto post = frame.as<boot::Post>();
        try {
            obey(post);
        } catch (const Error& error) {
            hub_.send(
                boot::Post{post.thread,
                           post::Outcome{true, 1, fmt::format("on {}: {}", brief_.node_name, error.what())}});
        }
    }
}

void Nursery::obey(const boot::Post& post)
{
    if (const auto* hub = std::get_if<post::OpenHub>(&post.body)) {
        open_hub(post.thread, *hub);
    } else if (const auto* agent = std::get_if<post::Start>(&post.body)) {
        start_agent(post.thread, *agent);
    } else if (std::holds_alternative<post::Dismiss>(post.body)) {
        dismiss(post.thread);
    } else if (const auto route = routes_.find(post.thread); route != routes_.end()) {
        route->second->line->send(post);
    }
}

void Nursery::open_hub(boot::Thread brood, const post::OpenHub& order)
{
    const plan::PortRange ports = brief_.wishes.policy(order.environment).ports.value_or(plan::PortRange{});
    boot::StartedHub hub =
        boot::start_brood_hub(order.spans_nodes ? std::optional(ports) : std::nullopt, stream(STDERR_FILENO));
    if (order.spans_nodes) {
        hub.invitation.addresses = boot::own_addresses();
    }
    const auto caller = callers_.insert(callers_.end(), {nullptr, {}, brood});
    caller->line =
        std::make_unique<boot::Line>(loop_, boot::Connection(std::move(hub.lifeline)), handlers_for(caller));
    hub_.send(boot::Post{brood, post::HubOpened{hub.invitation}});
}

void Nursery::start_agent(boot::Thread brood, const post::Start& order)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1); // for what a dismissed brood leaves behind
    const boot::AgentBrief brief = brief_for(brood, order);
    const auto agent = agents_.emplace(brood, BroodAgent{});
    const int streams = brief.command.streams.are_relayed ? boot::inherited::streams : -1;
    const pid_t child = order.is_elsewhere ? send_envoy({brief, order.berths}, agent->second.trouble)
                                           : boot::start_brood_agent(brief, stream(STDOUT_FILENO),
                                                                     stream(STDERR_FILENO), streams);
    agent->second.process = boot::Process(child);
    agent->second.watch = children_.await(child, [this, agent, node_name = brief.node_name](int wait_status) {
        char trouble[2048] = {};
        if (agent->second.trouble && pread(agent->second.trouble.get(), trouble, sizeof trouble - 1, 0) > 0) {
            hub_.send(boot::Post{agent->first, post::Outcome{true, 1, trouble}});
        }
        hub_.send(boot::Post{agent->first, post::AgentEnded{node_name, boot::describe_ending(wait_status)}});
        agents_.erase(agent);
    });
}

pid_t Nursery::send_envoy(const boot::EnvoyBrief& envoy, Descriptor& trouble) const
{
    trouble = create_memory_file(0);
    const Descriptor output = brief_.command.streams.are_relayed
                                  ? open_stream({envoy.brief.ranks.front(), false}, false)
                                  : Descriptor();
    return boot::start_envoy(envoy, output ? output.get() : stream(STDOUT_FILENO), stream(STDERR_FILENO),
                             trouble.get());
}

// A brood's ranks die with their agent, and its hub with its lifeline.
void Nursery::dismiss(boot::Thread brood)
{
    const auto [first, end] = agents_.equal_range(brood);
    std::for_each(first, end, [](const auto& entry) { entry.second.process.signal(SIGKILL); });
    agents_.erase(first, end);
    if (const auto hub = std::ranges::find(callers_, brood, &Caller::brood); hub != callers_.end()) {
        hub->brood = 0;
        part_with(hub);
    }
}

boot::AgentBrief Nursery::brief_for(boot::Thread brood, const post::Start& order) const
{
    boot::AgentBrief brief = {order.invitation,
                              order.invitation.agent_socket(order.berths.at(0).ranks.front()),
                              order.berths.at(0).node_name, order.berths.at(0).ranks};
    for (const boot::Program& program : order.spawn.programs) {
        brief.size += program.ranks;
    }
    brief.nodes = order.nodes;
    brief.wishes = brief_.wishes;
    follow_plan(brief.wishes, order.is_elsewhere);
    brief.environment = environment_for(order);
    brief.tasks = boot::Tasks::own;
    brief.parent = order.is_elsewhere ? 0 : getpid();
    brief.command = brief_.command;
    brief.command.hosts.clear();
    brief.command.programs = order.spawn.programs;
    brief.command.binding = order.spawn.binding;

    using Reach = boot::Lineage::Reach;
    brief.lineage = {brood, order.reaches_out ? Reach::other_nodes : Reach::own_job, order.spawn.limits};
    // Under another launcher, the job has only the CPUs that its tasks were given.
    if (brief_.tasks != boot::Tasks::own && !order.is_elsewhere) {
        for (const Slot& slot : slots_) {
            for (const unsigned cpu : slot.cpus.list()) {
                brief.lineage.cpus.add(cpu);
            }
        }
    }
    return brief;
}

boot::Environment Nursery::environment_for(const post::Start& order) const
{
    boot::Environment environment = order.spawn.environment;
    if (order.berths.at(0).node_name != order.spawn.own_node) {
        std::erase_if(environment, describes_node);
        std::ranges::copy_if(brief_.environment, std::back_inserter(environment), describes_node);
    }
    if (order.is_elsewhere && !boot::Allocation::in(environment).job.empty()) { // its step there has its own
        std::erase_if(environment, names_devices);
    }
    // They tell a process which task of the first job it is.
    boot::unset_variables(environment, {"MOOR_RANK*", "PMI_*", "PMIX_*", "SLURM_PROCID", "SLURM_LOCALID",
                                        "SLURM_TASK_PID", "SLURM_CPU_BIND*"});
    return environment;
}

// A brood proves its network anew, but has only the one to choose from.
void Nursery::follow_plan(boot::Wishes& wishes, bool is_elsewhere) const
{
    if (commit_.empty()) {
        return;
    }
    const plan::Encoded image = plan::decode<boot::Commit>(commit_).image;
    const plan::Plan plan(image);
    wishes.provider = plan.provider();
    std::string interfaces;
    for (const plan::Lane& lane : plan.node(node_).lanes) {
        interfaces += interfaces.empty() ? "" : ",";
        interfaces += lane.address && !is_elsewhere ? lane.address.host() : lane.interface;
    }
    wishes.iface = interfaces;
}

// Under another launcher, the job's output is what a rank has lent.
int Nursery::stream(int number) const
{
    const auto lender =
        std::ranges::find_if(slots_, [](const Slot& slot) { return slot.streams.size() == 2; });
    return lender != slots_.end() ? lender->streams[number - STDOUT_FILENO].get() : number;
}

void enter_family(const boot::Lineage& lineage)
{
    boot::adopt_limits(lineage.limits);
    if (!lineage.cpus.empty()) {
        boot::bind_self(lineage.cpus);
    }
}

} // namespace moor::agent
