#include "hub/spawn_manager.hpp"

#include "util/error.hpp"
#include "util/log.hpp"

#include <algorithm>
#include <limits>

namespace moor::hub {
namespace {

// After one of a child job's agents has exited, the child's hub gets this long to send the real cause.
constexpr auto outcome_timeout = std::chrono::seconds(2);

} // namespace

SpawnManager::SpawnManager(os::EventLoop& loop, AgentTable& agents, Handlers handlers)
    : loop_(loop), agents_(agents), handlers_(std::move(handlers))
{
}

void SpawnManager::receive(NodeId node, rpc::SpawnMessage message)
{
    if (std::holds_alternative<rpc::spawn::CloseRpc>(message.body)) {
        origins_.erase(message.rpc_id);
    } else if (!children_.contains(message.rpc_id) &&
               !std::holds_alternative<rpc::spawn::AgentEnded>(message.body)) {
        origins_.try_emplace(message.rpc_id, node);
    }
    if (send_to_parent_) {
        send_to_parent_(message);
    } else {
        std::visit([&](auto& body) { this->handle(message.rpc_id, std::move(body)); }, message.body);
    }
}

void SpawnManager::reply(const rpc::SpawnMessage& message)
{
    if (const auto origin = origins_.find(message.rpc_id); origin != origins_.end()) {
        agents_.send(origin->second, message);
    }
}

void SpawnManager::create_host_pool(const std::vector<rpc::HostSlots>& launcher_hosts)
{
    const std::vector<std::vector<Rank>> ranks = agents_.placement().ranks_by_node();
    std::vector<HostPool::Host> hosts;
    for (std::uint32_t index = 0; index < agents_.size(); index++) {
        const int count = static_cast<int>(ranks[index].size());
        hosts.push_back({agents_.name_of(NodeId{index}), NodeId{index}, count, count});
    }
    hosts_.emplace(std::move(hosts), launcher_hosts);
    for (const NodeId node : departed_nodes_) {
        hosts_->forget_agent(node);
    }
}

void SpawnManager::handle(rpc::RpcId id, rpc::spawn::SpawnJob spawn)
{
    if (!hosts_) {
        create_host_pool(spawn.launcher_hosts);
    }
    deferred_[id] = {std::move(spawn),
                     loop_.after(rpc::spawn::slot_release_timeout, [this, id] { place(id, false); })};
    place(id, true);
}

// A disconnected child usually exits just after its parent has spawned again. If its slots would help the new
// spawn, that spawn stays deferred until the child has gone.
void SpawnManager::place(rpc::RpcId id, bool may_wait)
{
    rpc::spawn::SpawnJob& spawn = deferred_.at(id).spawn;
    HostPool::RanksByHost vacated;
    for (const auto& [key, child] : children_) {
        if (may_wait &&
            std::ranges::find(spawn.disconnected_jobs, child.job) != spawn.disconnected_jobs.end()) {
            for (const auto& [host, ranks] : child.layout.ranks) {
                vacated[host].insert(vacated[host].end(), ranks.begin(), ranks.end());
            }
        }
    }
    const auto missing_with = [&](const HostPool::RanksByHost& free) {
        try {
            return hosts_->lay_out(spawn, free).missing_slots;
        } catch (const Error&) {
            return std::numeric_limits<Rank>::max();
        }
    };
    if (!vacated.empty() && missing_with(vacated) < missing_with({})) {
        return;
    }
    try {
        HostPool::Layout layout = hosts_->lay_out(spawn);
        start(id, std::move(spawn), std::move(layout));
    } catch (const Error& error) {
        reply({id, rpc::spawn::Refusal{error.what()}});
    }
    deferred_.erase(id);
}

void SpawnManager::start(rpc::RpcId id, rpc::spawn::SpawnJob spawn, HostPool::Layout layout)
{
    for (std::size_t index = 0; index < spawn.programs.size(); index++) {
        spawn.programs[index].ranks = layout.counts[index];
    }
    spawn.placements.clear();
    hosts_->occupy(layout.ranks);
    ChildJob child = {{}, spawn.programs.at(0).arguments.at(0), std::move(layout)};
    if (spawn.late_after > Duration::zero()) {
        const std::string text =
            fmt::format("still waiting for the spawned program {} to finish MPI_Init, after {:.0f} s",
                        child.program, seconds(spawn.late_after));
        child.deadline = loop_.after(spawn.late_after, [text] { report(text); });
    }
    const std::optional<NodeId> first = (*hosts_)[child.layout.ranks.begin()->first].node;
    child.hub_node = first.value_or(origins_.at(id));
    agents_.send(child.hub_node,
                 rpc::SpawnMessage{id, rpc::spawn::StartHub{child.layout.ranks.size() > 1 || !first,
                                                            spawn.environment, spawn.is_from_container}});
    child.spawn = std::move(spawn);
    children_.emplace(id, std::move(child));
    announce_children();
}

// The step's next program does not inherit the exit status of the last one's children.
void SpawnManager::set_finalized(bool has_finalized)
{
    has_finalized_ = has_finalized;
    if (!has_finalized && std::exchange(announced_.status, 0) != 0) {
        agents_.broadcast(announced_);
    }
}

void SpawnManager::announce_children()
{
    if (std::exchange(announced_.are_running, !children_.empty()) != !children_.empty()) {
        agents_.broadcast(announced_);
    }
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::HubStarted& started)
{
    ChildJob* child = find(id);
    if (child == nullptr) {
        return;
    }
    rpc::spawn::StartAgents start = {std::exchange(child->spawn, {}),
                                     started.hub_contact,
                                     {},
                                     static_cast<std::uint32_t>(child->layout.ranks.size())};
    std::vector<rpc::NodeRanks> new_hosts;
    for (const auto& [index, ranks] : child->layout.ranks) {
        const HostPool::Host& host = (*hosts_)[index];
        start.node_ranks = {{host.name, ranks}};
        start.has_remote_peers = agents_.size() > 1 || host.name != start.spawn.root_node;
        if (host.node) {
            agents_.send(*host.node, rpc::SpawnMessage{id, start});
            child->agents++;
        } else {
            new_hosts.push_back(start.node_ranks.front());
        }
    }
    if (!new_hosts.empty()) {
        start.node_ranks = std::move(new_hosts);
        start.is_on_new_hosts = true;
        agents_.send(child->hub_node, rpc::SpawnMessage{id, start});
        child->agents++;
    }
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::ChildReady& ready)
{
    if (ChildJob* child = find(ready.spawn_id)) {
        child->rank0_rpc_id = id;
        child->job = ready.job;
        spawn_id_of_[id] = ready.spawn_id;
        reply({ready.spawn_id, rpc::spawn::Payload{encode(child->layout.counts)}});
    }
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::Payload& payload)
{
    const auto parent = spawn_id_of_.find(id);
    const bool is_from_child = parent != spawn_id_of_.end();
    if (ChildJob* child = find(is_from_child ? parent->second : id)) {
        if (payload.is_last && ++child->final_payloads == 2) {
            child->is_established = true;
            hosts_->make_default(child->layout.added);
            child->deadline = {};
        }
        reply({is_from_child ? parent->second : child->rank0_rpc_id, payload});
    }
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::AgentEnded& ended)
{
    ChildJob* child = find(id);
    if (child == nullptr) {
        return;
    }
    child->agents--;
    if (!child->is_established || child->agents == 0) {
        const std::string cause = fmt::format("its agent on {} {}", ended.node_name, ended.ending);
        child->deadline = loop_.after(outcome_timeout, [this, id, cause] {
            const ChildJob& overdue = children_.at(id);
            overdue.is_established ? remove_child(id) : fail_child(id, 1, cause);
        });
    }
    act_on_outcome(id);
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::ChildOutcome& outcome)
{
    if (ChildJob* child = find(id)) {
        child->outcome = outcome;
        act_on_outcome(id);
    }
}

void SpawnManager::act_on_outcome(rpc::RpcId id)
{
    const ChildJob& child = children_.at(id);
    if (!child.outcome) {
        return;
    }
    const rpc::spawn::ChildOutcome outcome = *child.outcome;
    const int wait_status = outcome.first_failure ? outcome.first_failure->wait_status.value_or(0) : 0;
    if (outcome.was_ended) {
        fail_child(id, outcome.status, outcome.text);
    } else if (!child.is_established) {
        fail_child(id, 1,
                   fmt::format("it {} without calling MPI_Init", os::describe_wait_status(wait_status)));
    } else if (child.agents == 0) {
        if (outcome.first_failure) {
            report(fmt::format("rank {} of the spawned program {} {}", outcome.first_failure->rank,
                               child.program, os::describe_wait_status(wait_status)));
            handlers_.task_failed(*outcome.first_failure);
            announced_.status = announced_.status != 0 ? announced_.status : os::exit_status_of(wait_status);
        }
        remove_child(id);
    }
}

void SpawnManager::handle(rpc::RpcId id, const rpc::spawn::CloseRpc& /*close*/)
{
    deferred_.erase(id);
    if (const ChildJob* child = find(id); child != nullptr && !child->is_established) {
        remove_child(id);
    }
}

void SpawnManager::fail_child(rpc::RpcId id, int status, const std::string& cause)
{
    const ChildJob& child = children_.at(id);
    if (child.is_established) {
        handlers_.failed(
            status, cause.empty() ? "" : fmt::format("in the spawned program {}: {}", child.program, cause));
    } else {
        reply({id, rpc::spawn::Refusal{cause}});
        remove_child(id);
    }
}

void SpawnManager::remove_child(rpc::RpcId id)
{
    const ChildJob child = std::move(children_.extract(id).mapped());
    const rpc::Packet end_child = rpc::SpawnMessage{id, rpc::spawn::EndChild{}};
    agents_.send(child.hub_node, end_child);
    for (const auto& [index, ranks] : child.layout.ranks) {
        agents_.send((*hosts_)[index].node.value_or(child.hub_node), end_child);
    }
    hosts_->vacate(child.layout.ranks);
    spawn_id_of_.erase(child.rank0_rpc_id);
    hangs_.forget(id);
    for (auto next = deferred_.begin(); next != deferred_.end();) {
        place((next++)->first, true);
    }
    announce_children();
}

void SpawnManager::on_agent_left(NodeId node)
{
    std::vector<rpc::RpcId> lost;
    for (const auto& [id, child] : children_) {
        const auto is_there = [&](const auto& entry) { return (*hosts_)[entry.first].node == node; };
        if (child.hub_node == node || std::ranges::any_of(child.layout.ranks, is_there)) {
            lost.push_back(id);
        }
    }
    departed_nodes_.insert(node);
    if (hosts_) {
        hosts_->forget_agent(node);
    }
    for (const rpc::RpcId id : lost) {
        fail_child(
            id, 1,
            fmt::format("it was still running when the step ended on {}\n"
                        "  likely cause: the ranks there were killed, or left by _exit or exec, and so "
                        "did not wait for it",
                        agents_.name_of(node)));
    }
}

void SpawnManager::on_hang(const rpc::Hang& hang)
{
    send_to_parent_ ? send_to_parent_({0, hang}) : handle(0, hang);
}

// Id 0 stands for the root job.
void SpawnManager::handle(rpc::RpcId id, const rpc::Hang& hang)
{
    std::vector<diagnose::JobTreeHangs::Job> jobs;
    if (!has_finalized_) {
        jobs.push_back({0, "the launched job"});
    }
    for (const auto& [key, child] : children_) {
        jobs.push_back({key, "the spawned program " + child.program});
    }
    const auto job = std::ranges::find(jobs, id, &diagnose::JobTreeHangs::Job::key);
    if (job == jobs.end()) {
        return;
    }
    if (!hang.needs_other_jobs) {
        report((id != 0 ? "in " + job->name + ": " : "") + diagnose::describe_hang(hang));
    } else if (const auto text = hangs_.add(id, hang, jobs); text && !children_.empty()) {
        report(*text);
    }
}

SpawnManager::ChildJob* SpawnManager::find(rpc::RpcId id)
{
    const auto found = children_.find(id);
    return found != children_.end() ? &found->second : nullptr;
}

void SpawnManager::handle(rpc::RpcId id, rpc::spawn::NameRequest request)
{
    reply(name_service_.serve(id, std::move(request)));
}

} // namespace moor::hub
