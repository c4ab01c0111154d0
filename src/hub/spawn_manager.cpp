#include "hub/spawn_manager.hpp"

#include "util/error.hpp"
#include "util/log.hpp"

#include <algorithm>
#include <limits>

namespace moor::hub {
namespace {

// A brood's hub knows more about its end than the exit of one agent tells.
constexpr auto time_for_outcome = std::chrono::seconds(2);

} // namespace

SpawnManager::SpawnManager(os::EventLoop& loop, AgentTable& roster, Handlers handlers)
    : loop_(loop), agents_(roster), handlers_(std::move(handlers))
{
}

void SpawnManager::receive(NodeId node, rpc::SpawnMessage post)
{
    if (std::holds_alternative<rpc::spawn::CloseRpc>(post.body)) {
        origins_.erase(post.rpc_id);
    } else if (!children_.contains(post.rpc_id) &&
               !std::holds_alternative<rpc::spawn::AgentEnded>(post.body)) {
        origins_.try_emplace(post.rpc_id, node);
    }
    if (elder_) {
        elder_(post);
    } else {
        std::visit([&](auto& body) { this->hear(post.rpc_id, std::move(body)); }, post.body);
    }
}

void SpawnManager::answer(const rpc::SpawnMessage& post)
{
    if (const auto origin = origins_.find(post.rpc_id); origin != origins_.end()) {
        agents_.send(origin->second, post);
    }
}

void SpawnManager::list_hosts(const std::vector<rpc::HostSlots>& offered)
{
    const std::vector<std::vector<Rank>> ranks = agents_.placement().ranks_by_node();
    std::vector<HostPool::Host> hosts;
    for (std::uint32_t index = 0; index < agents_.size(); index++) {
        const int count = static_cast<int>(ranks[index].size());
        hosts.push_back({agents_.name_of(NodeId{index}), NodeId{index}, count, count});
    }
    hosts_.emplace(std::move(hosts), offered);
    for (const NodeId node : gone_) {
        hosts_->forget_agent(node);
    }
}

void SpawnManager::hear(rpc::RpcId thread, rpc::spawn::SpawnJob spawn)
{
    if (!hosts_) {
        list_hosts(spawn.launcher_hosts);
    }
    deferred_[thread] = {std::move(spawn), loop_.after(rpc::spawn::slot_release_timeout,
                                                       [this, thread] { place(thread, false); })};
    place(thread, true);
}

// Children usually exit a moment after they have disconnected, which is after their parent has spawned again.
void SpawnManager::place(rpc::RpcId thread, bool may_wait)
{
    rpc::spawn::SpawnJob& spawn = deferred_.at(thread).spawn;
    HostPool::RanksByHost vacated;
    for (const auto& [key, brood] : children_) {
        if (may_wait &&
            std::ranges::find(spawn.disconnected_jobs, brood.job) != spawn.disconnected_jobs.end()) {
            for (const auto& [host, ranks] : brood.layout.ranks) {
                vacated[host].insert(vacated[host].end(), ranks.begin(), ranks.end());
            }
        }
    }
    const auto shortage_with = [&](const HostPool::RanksByHost& free) {
        try {
            return hosts_->lay_out(spawn, free).shortage;
        } catch (const Error&) {
            return std::numeric_limits<Rank>::max();
        }
    };
    if (!vacated.empty() && shortage_with(vacated) < shortage_with({})) {
        return;
    }
    try {
        HostPool::Layout layout = hosts_->lay_out(spawn);
        start(thread, std::move(spawn), std::move(layout));
    } catch (const Error& error) {
        answer({thread, rpc::spawn::Refusal{error.what()}});
    }
    deferred_.erase(thread);
}

void SpawnManager::start(rpc::RpcId thread, rpc::spawn::SpawnJob spawn, HostPool::Layout layout)
{
    for (std::size_t index = 0; index < spawn.programs.size(); index++) {
        spawn.programs[index].ranks = layout.counts[index];
    }
    spawn.placements.clear();
    hosts_->occupy(layout.ranks);
    ChildJob brood = {{}, spawn.programs.at(0).arguments.at(0), std::move(layout)};
    if (spawn.late_after > Duration::zero()) {
        const std::string text =
            fmt::format("still waiting for the spawned program {} to finish MPI_Init, after {:.0f} s",
                        brood.title, seconds(spawn.late_after));
        brood.deadline = loop_.after(spawn.late_after, [text] { report(text); });
    }
    const std::optional<NodeId> first = (*hosts_)[brood.layout.ranks.begin()->first].node;
    brood.midwife = first.value_or(origins_.at(thread));
    agents_.send(brood.midwife,
                 rpc::SpawnMessage{thread, rpc::spawn::StartHub{brood.layout.ranks.size() > 1 || !first,
                                                                spawn.environment}});
    brood.spawn = std::move(spawn);
    children_.emplace(thread, std::move(brood));
    announce_broods();
}

// The step's next program does not answer for the children of the last.
void SpawnManager::set_finalized(bool has_finalized)
{
    has_finalized_ = has_finalized;
    if (!has_finalized && std::exchange(announced_.status, 0) != 0) {
        agents_.broadcast(announced_);
    }
}

void SpawnManager::announce_broods()
{
    if (std::exchange(announced_.are_running, !children_.empty()) != !children_.empty()) {
        agents_.broadcast(announced_);
    }
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::HubStarted& opened)
{
    ChildJob* brood = find(thread);
    if (brood == nullptr) {
        return;
    }
    rpc::spawn::StartAgents start = {std::exchange(brood->spawn, {}),
                                     opened.hub_contact,
                                     {},
                                     static_cast<std::uint32_t>(brood->layout.ranks.size())};
    std::vector<rpc::NodeRanks> elsewhere;
    for (const auto& [index, ranks] : brood->layout.ranks) {
        const HostPool::Host& host = (*hosts_)[index];
        start.node_ranks = {{host.name, ranks}};
        start.has_remote_peers = agents_.size() > 1 || host.name != start.spawn.root_node;
        if (host.node) {
            agents_.send(*host.node, rpc::SpawnMessage{thread, start});
            brood->agents++;
        } else {
            elsewhere.push_back(start.node_ranks.front());
        }
    }
    if (!elsewhere.empty()) {
        start.node_ranks = std::move(elsewhere);
        start.is_on_new_hosts = true;
        agents_.send(brood->midwife, rpc::SpawnMessage{thread, start});
        brood->agents++;
    }
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::ChildReady& arrival)
{
    if (ChildJob* brood = find(arrival.spawn_id)) {
        brood->child = thread;
        brood->job = arrival.job;
        parents_[thread] = arrival.spawn_id;
        answer({arrival.spawn_id, rpc::spawn::Payload{encode(brood->layout.counts)}});
    }
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::Payload& letter)
{
    const auto parent = parents_.find(thread);
    const bool is_from_child = parent != parents_.end();
    if (ChildJob* brood = find(is_from_child ? parent->second : thread)) {
        if (letter.is_last && ++brood->last_letters == 2) {
            brood->is_established = true;
            hosts_->make_default(brood->layout.added);
            brood->deadline = {};
        }
        answer({is_from_child ? parent->second : brood->child, letter});
    }
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::AgentEnded& ended)
{
    ChildJob* brood = find(thread);
    if (brood == nullptr) {
        return;
    }
    brood->agents--;
    if (!brood->is_established || brood->agents == 0) {
        const std::string cause = fmt::format("its agent on {} {}", ended.node_name, ended.ending);
        brood->deadline = loop_.after(time_for_outcome, [this, thread, cause] {
            const ChildJob& late = children_.at(thread);
            late.is_established ? forget(thread) : abandon(thread, 1, cause);
        });
    }
    review(thread);
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::ChildOutcome& outcome)
{
    if (ChildJob* brood = find(thread)) {
        brood->outcome = outcome;
        review(thread);
    }
}

void SpawnManager::review(rpc::RpcId thread)
{
    const ChildJob& brood = children_.at(thread);
    if (!brood.outcome) {
        return;
    }
    const rpc::spawn::ChildOutcome outcome = *brood.outcome;
    const int wait_status = outcome.first_failure ? outcome.first_failure->wait_status.value_or(0) : 0;
    if (outcome.was_ended) {
        abandon(thread, outcome.status, outcome.text);
    } else if (!brood.is_established) {
        abandon(thread, 1,
                fmt::format("it {} without calling MPI_Init", os::describe_wait_status(wait_status)));
    } else if (brood.agents == 0) {
        if (outcome.first_failure) {
            report(fmt::format("rank {} of the spawned program {} {}", outcome.first_failure->rank,
                               brood.title, os::describe_wait_status(wait_status)));
            handlers_.task_failed(*outcome.first_failure);
            announced_.status = announced_.status != 0 ? announced_.status : os::exit_status_of(wait_status);
        }
        forget(thread);
    }
}

void SpawnManager::hear(rpc::RpcId thread, const rpc::spawn::CloseRpc& /*hangup*/)
{
    deferred_.erase(thread);
    if (const ChildJob* brood = find(thread); brood != nullptr && !brood->is_established) {
        forget(thread);
    }
}

void SpawnManager::abandon(rpc::RpcId thread, int status, const std::string& cause)
{
    const ChildJob& brood = children_.at(thread);
    if (brood.is_established) {
        handlers_.failed(
            status, cause.empty() ? "" : fmt::format("in the spawned program {}: {}", brood.title, cause));
    } else {
        answer({thread, rpc::spawn::Refusal{cause}});
        forget(thread);
    }
}

void SpawnManager::forget(rpc::RpcId thread)
{
    const ChildJob brood = std::move(children_.extract(thread).mapped());
    const rpc::Packet dismissal = rpc::SpawnMessage{thread, rpc::spawn::EndChild{}};
    agents_.send(brood.midwife, dismissal);
    for (const auto& [index, ranks] : brood.layout.ranks) {
        agents_.send((*hosts_)[index].node.value_or(brood.midwife), dismissal);
    }
    hosts_->vacate(brood.layout.ranks);
    parents_.erase(brood.child);
    standstills_.forget(thread);
    for (auto next = deferred_.begin(); next != deferred_.end();) {
        place((next++)->first, true);
    }
    announce_broods();
}

void SpawnManager::part_with(NodeId node)
{
    std::vector<rpc::RpcId> lost;
    for (const auto& [thread, brood] : children_) {
        const auto is_there = [&](const auto& entry) { return (*hosts_)[entry.first].node == node; };
        if (brood.midwife == node || std::ranges::any_of(brood.layout.ranks, is_there)) {
            lost.push_back(thread);
        }
    }
    gone_.insert(node);
    if (hosts_) {
        hosts_->forget_agent(node);
    }
    for (const rpc::RpcId thread : lost) {
        abandon(thread, 1,
                fmt::format("it was still running when the step ended on {}\n"
                            "  likely cause: the ranks there were killed, or left by _exit or exec, and so "
                            "did not wait for it",
                            agents_.name_of(node)));
    }
}

void SpawnManager::note(const rpc::Hang& standstill)
{
    elder_ ? elder_({0, standstill}) : hear(0, standstill);
}

// The first job goes by thread 0.
void SpawnManager::hear(rpc::RpcId thread, const rpc::Hang& standstill)
{
    std::vector<diagnose::JobTreeHangs::Job> jobs;
    if (!has_finalized_) {
        jobs.push_back({0, "the launched job"});
    }
    for (const auto& [key, brood] : children_) {
        jobs.push_back({key, "the spawned program " + brood.title});
    }
    const auto job = std::ranges::find(jobs, thread, &diagnose::JobTreeHangs::Job::key);
    if (job == jobs.end()) {
        return;
    }
    if (!standstill.needs_other_jobs) {
        report((thread != 0 ? "in " + job->name + ": " : "") + diagnose::describe_hang(standstill));
    } else if (const auto text = standstills_.note(thread, standstill, jobs); text && !children_.empty()) {
        report(*text);
    }
}

SpawnManager::ChildJob* SpawnManager::find(rpc::RpcId thread)
{
    const auto found = children_.find(thread);
    return found != children_.end() ? &found->second : nullptr;
}

void SpawnManager::hear(rpc::RpcId thread, rpc::spawn::NameRequest name)
{
    using Action = rpc::spawn::NameRequest::Action;
    const auto found = names_.find(name.service);
    const bool is_known = found != names_.end();
    if (is_known == (name.action == Action::publish)) {
        answer({thread,
                rpc::spawn::Refusal{is_known ? "it has been published already" : "it is not published"}});
    } else if (name.action == Action::unpublish && found->second != name.port) {
        answer({thread, rpc::spawn::Refusal{"it is published with another port name"}});
    } else {
        if (name.action == Action::publish) {
            names_[name.service] = name.port;
        } else if (name.action == Action::look_up) {
            name.port = found->second;
        } else {
            names_.erase(found);
        }
        answer({thread, std::move(name)});
    }
}

} // namespace moor::hub
