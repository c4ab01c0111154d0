#include "boot/hub/family.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

#include <algorithm>
#include <limits>

namespace moor::boot {
namespace {

// A brood's hub knows more about its end than the exit of one agent tells.
constexpr auto time_for_outcome = std::chrono::seconds(2);

} // namespace

Family::Family(Loop& loop, Roster& roster, Handlers handlers)
    : loop_(loop), roster_(roster), handlers_(std::move(handlers))
{
}

void Family::receive(NodeId node, Post post)
{
    if (std::holds_alternative<post::Hangup>(post.body)) {
        origins_.erase(post.thread);
    } else if (!broods_.contains(post.thread) && !std::holds_alternative<post::AgentEnded>(post.body)) {
        origins_.try_emplace(post.thread, node);
    }
    if (elder_) {
        elder_(post);
    } else {
        std::visit([&](auto& body) { this->hear(post.thread, std::move(body)); }, post.body);
    }
}

void Family::answer(const Post& post)
{
    if (const auto origin = origins_.find(post.thread); origin != origins_.end()) {
        roster_.send(origin->second, post);
    }
}

void Family::list_hosts(const std::vector<HostSlots>& offered)
{
    const std::vector<std::vector<Rank>> ranks = roster_.placement().ranks_by_node();
    std::vector<HostPool::Host> hosts;
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        const int count = static_cast<int>(ranks[index].size());
        hosts.push_back({roster_.name_of(NodeId{index}), NodeId{index}, count, count});
    }
    hosts_.emplace(std::move(hosts), offered);
    for (const NodeId node : gone_) {
        hosts_->forget_agent(node);
    }
}

void Family::hear(Thread thread, post::Spawn spawn)
{
    if (!hosts_) {
        list_hosts(spawn.offered);
    }
    deferred_[thread] = {std::move(spawn),
                         loop_.after(post::time_to_vacate, [this, thread] { place(thread, false); })};
    place(thread, true);
}

// Children usually exit a moment after they have disconnected, which is after their parent has spawned again.
void Family::place(Thread thread, bool may_wait)
{
    post::Spawn& spawn = deferred_.at(thread).spawn;
    HostPool::RanksByHost vacated;
    for (const auto& [key, brood] : broods_) {
        if (may_wait && std::ranges::find(spawn.released, brood.job) != spawn.released.end()) {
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
        answer({thread, post::Refusal{error.what()}});
    }
    deferred_.erase(thread);
}

void Family::start(Thread thread, post::Spawn spawn, HostPool::Layout layout)
{
    for (std::size_t index = 0; index < spawn.programs.size(); index++) {
        spawn.programs[index].ranks = layout.counts[index];
    }
    spawn.placements.clear();
    hosts_->occupy(layout.ranks);
    Brood brood = {{}, spawn.programs.at(0).arguments.at(0), std::move(layout)};
    if (spawn.late_after > Duration::zero()) {
        const std::string text =
            fmt::format("still waiting for the spawned program {} to finish MPI_Init, after {:.0f} s",
                        brood.title, seconds(spawn.late_after));
        brood.deadline = loop_.after(spawn.late_after, [text] { report(text); });
    }
    const std::optional<NodeId> first = (*hosts_)[brood.layout.ranks.begin()->first].node;
    brood.midwife = first.value_or(origins_.at(thread));
    roster_.send(brood.midwife,
                 Post{thread, post::OpenHub{brood.layout.ranks.size() > 1 || !first, spawn.environment}});
    brood.spawn = std::move(spawn);
    broods_.emplace(thread, std::move(brood));
    announce_broods();
}

// The step's next program does not answer for the children of the last.
void Family::set_finalized(bool has_finalized)
{
    has_finalized_ = has_finalized;
    if (!has_finalized && std::exchange(announced_.status, 0) != 0) {
        roster_.broadcast(announced_);
    }
}

void Family::announce_broods()
{
    if (std::exchange(announced_.are_running, !broods_.empty()) != !broods_.empty()) {
        roster_.broadcast(announced_);
    }
}

void Family::hear(Thread thread, const post::HubOpened& opened)
{
    Brood* brood = find(thread);
    if (brood == nullptr) {
        return;
    }
    post::Start start = {std::exchange(brood->spawn, {}),
                         opened.invitation,
                         {},
                         static_cast<std::uint32_t>(brood->layout.ranks.size())};
    std::vector<Berth> elsewhere;
    for (const auto& [index, ranks] : brood->layout.ranks) {
        const HostPool::Host& host = (*hosts_)[index];
        start.berths = {{host.name, ranks}};
        start.reaches_out = roster_.size() > 1 || host.name != start.spawn.own_node;
        if (host.node) {
            roster_.send(*host.node, Post{thread, start});
            brood->agents++;
        } else {
            elsewhere.push_back(start.berths.front());
        }
    }
    if (!elsewhere.empty()) {
        start.berths = std::move(elsewhere);
        start.is_elsewhere = true;
        roster_.send(brood->midwife, Post{thread, start});
        brood->agents++;
    }
}

void Family::hear(Thread thread, const post::Arrival& arrival)
{
    if (Brood* brood = find(arrival.brood)) {
        brood->child = thread;
        brood->job = arrival.job;
        parents_[thread] = arrival.brood;
        answer({arrival.brood, post::Letter{plan::encode(brood->layout.counts)}});
    }
}

void Family::hear(Thread thread, const post::Letter& letter)
{
    const auto parent = parents_.find(thread);
    const bool is_from_child = parent != parents_.end();
    if (Brood* brood = find(is_from_child ? parent->second : thread)) {
        if (letter.is_last && ++brood->last_letters == 2) {
            brood->is_established = true;
            hosts_->make_default(brood->layout.added);
            brood->deadline = {};
        }
        answer({is_from_child ? parent->second : brood->child, letter});
    }
}

void Family::hear(Thread thread, const post::AgentEnded& ended)
{
    Brood* brood = find(thread);
    if (brood == nullptr) {
        return;
    }
    brood->agents--;
    if (!brood->is_established || brood->agents == 0) {
        const std::string cause = fmt::format("its agent on {} {}", ended.node_name, ended.ending);
        brood->deadline = loop_.after(time_for_outcome, [this, thread, cause] {
            const Brood& late = broods_.at(thread);
            late.is_established ? forget(thread) : abandon(thread, 1, cause);
        });
    }
    review(thread);
}

void Family::hear(Thread thread, const post::Outcome& outcome)
{
    if (Brood* brood = find(thread)) {
        brood->outcome = outcome;
        review(thread);
    }
}

void Family::review(Thread thread)
{
    const Brood& brood = broods_.at(thread);
    if (!brood.outcome) {
        return;
    }
    const post::Outcome outcome = *brood.outcome;
    const int wait_status = outcome.first_failure ? outcome.first_failure->wait_status.value_or(0) : 0;
    if (outcome.was_ended) {
        abandon(thread, outcome.status, outcome.text);
    } else if (!brood.is_established) {
        abandon(thread, 1, fmt::format("it {} without calling MPI_Init", describe_ending(wait_status)));
    } else if (brood.agents == 0) {
        if (outcome.first_failure) {
            report(fmt::format("rank {} of the spawned program {} {}", outcome.first_failure->rank,
                               brood.title, describe_ending(wait_status)));
            handlers_.task_failed(*outcome.first_failure);
            announced_.status = announced_.status != 0 ? announced_.status : exit_status_of(wait_status);
        }
        forget(thread);
    }
}

void Family::hear(Thread thread, const post::Hangup& /*hangup*/)
{
    deferred_.erase(thread);
    if (const Brood* brood = find(thread); brood != nullptr && !brood->is_established) {
        forget(thread);
    }
}

void Family::abandon(Thread thread, int status, const std::string& cause)
{
    const Brood& brood = broods_.at(thread);
    if (brood.is_established) {
        handlers_.failed(
            status, cause.empty() ? "" : fmt::format("in the spawned program {}: {}", brood.title, cause));
    } else {
        answer({thread, post::Refusal{cause}});
        forget(thread);
    }
}

void Family::forget(Thread thread)
{
    const Brood brood = std::move(broods_.extract(thread).mapped());
    const Packet dismissal = Post{thread, post::Dismiss{}};
    roster_.send(brood.midwife, dismissal);
    for (const auto& [index, ranks] : brood.layout.ranks) {
        roster_.send((*hosts_)[index].node.value_or(brood.midwife), dismissal);
    }
    hosts_->vacate(brood.layout.ranks);
    parents_.erase(brood.child);
    standstills_.forget(thread);
    for (auto next = deferred_.begin(); next != deferred_.end();) {
        place((next++)->first, true);
    }
    announce_broods();
}

void Family::part_with(NodeId node)
{
    std::vector<Thread> lost;
    for (const auto& [thread, brood] : broods_) {
        const auto is_there = [&](const auto& entry) { return (*hosts_)[entry.first].node == node; };
        if (brood.midwife == node || std::ranges::any_of(brood.layout.ranks, is_there)) {
            lost.push_back(thread);
        }
    }
    gone_.insert(node);
    if (hosts_) {
        hosts_->forget_agent(node);
    }
    for (const Thread thread : lost) {
        abandon(thread, 1,
                fmt::format("it was still running when the step ended on {}\n"
                            "  likely cause: the ranks there were killed, or left by _exit or exec, and so "
                            "did not wait for it",
                            roster_.name_of(node)));
    }
}

void Family::note(const Standstill& standstill)
{
    elder_ ? elder_({0, standstill}) : hear(0, standstill);
}

// The first job goes by thread 0.
void Family::hear(Thread thread, const Standstill& standstill)
{
    std::vector<Standstills::Job> jobs;
    if (!has_finalized_) {
        jobs.push_back({0, "the launched job"});
    }
    for (const auto& [key, brood] : broods_) {
        jobs.push_back({key, "the spawned program " + brood.title});
    }
    const auto job = std::ranges::find(jobs, thread, &Standstills::Job::key);
    if (job == jobs.end()) {
        return;
    }
    if (!standstill.needs_other_jobs) {
        report((thread != 0 ? "in " + job->name + ": " : "") + describe_hang(standstill));
    } else if (const auto text = standstills_.note(thread, standstill, jobs); text && !broods_.empty()) {
        report(*text);
    }
}

Family::Brood* Family::find(Thread thread)
{
    const auto found = broods_.find(thread);
    return found != broods_.end() ? &found->second : nullptr;
}

void Family::hear(Thread thread, post::Name name)
{
    using Action = post::Name::Action;
    const auto found = names_.find(name.service);
    const bool is_known = found != names_.end();
    if (is_known == (name.action == Action::publish)) {
        answer({thread, post::Refusal{is_known ? "it has been published already" : "it is not published"}});
    } else if (name.action == Action::unpublish && found->second != name.port) {
        answer({thread, post::Refusal{"it is published with another port name"}});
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

} // namespace moor::boot
