#include "boot/hub/family.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "plan/names.hpp"

#include <numeric>
#include <set>

namespace moor::boot {
namespace {

// A brood's hub knows more about its end than the exit of one agent tells.
constexpr auto time_for_outcome = std::chrono::seconds(2);

// "n1" stands for "n1.cluster", and the other way round, but "w.1.test" and "w.2.test" differ.
bool is_short_for(std::string_view name, std::string_view other)
{
    return other.starts_with(name) && other.substr(name.size()).starts_with('.');
}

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
    std::map<std::string, std::size_t> positions;
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        const int count = static_cast<int>(ranks[index].size());
        positions.try_emplace(roster_.name_of(NodeId{index}), index);
        hosts_.push_back({roster_.name_of(NodeId{index}), NodeId{index}, count, count});
    }
    std::map<std::size_t, int> slots; // a host may be listed many times
    for (const HostSlots& host : offered) {
        const auto [position, is_new] = positions.try_emplace(host.name, hosts_.size());
        if (is_new) {
            hosts_.push_back({host.name, std::nullopt, 1});
        }
        int& known = hosts_[position->second].slots;
        known = std::max(known, slots[position->second] += host.slots);
    }
}

std::vector<std::size_t> Family::candidates(const std::string& list, const std::string& own_node) const
{
    std::vector<std::size_t> found;
    for (const std::string& word : plan::split(list, ", \t\r\n")) {
        const std::string name = lowercase(word == "localhost" ? own_node : word.substr(0, word.find(':')));
        auto host =
            std::ranges::find_if(hosts_, [&](const Host& one) { return lowercase(one.name) == name; });
        if (host == hosts_.end()) {
            host = std::ranges::find_if(hosts_, [&](const Host& one) {
                return is_short_for(name, lowercase(one.name)) || is_short_for(lowercase(one.name), name);
            });
        }
        if (host == hosts_.end()) {
            std::vector<std::string> names;
            std::ranges::transform(hosts_, std::back_inserter(names), &Host::name);
            fail("the host {} is not one of this job's, which are {}", word, plan::fold_names(names));
        }
        found.push_back(host - hosts_.begin());
    }
    if (found.empty()) {
        found.resize(hosts_.size());
        std::iota(found.begin(), found.end(), 0);
    }
    std::stable_partition(found.begin(), found.end(),
                          [&](std::size_t host) { return hosts_[host].name == own_node; });
    return found;
}

// Free slots are taken in order. Beyond them, the hosts are overfilled in proportion. A program's ranks on
// one host are consecutive.
std::map<std::size_t, std::vector<Rank>> Family::place(const post::Spawn& spawn)
{
    std::vector<std::vector<std::size_t>> choices;
    for (const std::string& list : spawn.hosts) {
        choices.push_back(candidates(list, spawn.own_node));
    }
    std::map<std::size_t, std::vector<Rank>> ranks;
    Rank next = 0;
    for (std::size_t index = 0; index < spawn.programs.size(); index++) {
        const std::vector<std::size_t>& choice = choices.at(index);
        std::set<std::pair<double, std::size_t>> by_fullness; // of positions in the choice
        const auto enter = [&](std::size_t position) {
            const Host& host = hosts_[choice[position]];
            by_fullness.emplace(std::max(1.0, (host.load + 1.0) / host.slots), position);
        };
        for (std::size_t position = 0; position < choice.size(); position++) {
            enter(position);
        }
        std::map<std::size_t, Rank> counts;
        for (Rank rank = 0; rank < spawn.programs[index].ranks; rank++) {
            const std::size_t position = by_fullness.extract(by_fullness.begin()).value().second;
            counts[position]++;
            hosts_[choice[position]].load++;
            enter(position);
        }
        for (const auto& [position, count] : counts) {
            std::generate_n(std::back_inserter(ranks[choice[position]]), count, [&] { return next++; });
        }
    }
    return ranks;
}

void Family::hear(Thread thread, post::Spawn spawn)
{
    if (hosts_.empty()) {
        list_hosts(spawn.offered);
    }
    Brood brood = {{}, spawn.programs.at(0).arguments.at(0)};
    try {
        brood.ranks = place(spawn);
    } catch (const Error& error) {
        answer({thread, post::Refusal{error.what()}});
        return;
    }
    if (spawn.late_after > Duration::zero()) {
        const std::string text =
            fmt::format("still waiting for the spawned program {} to finish MPI_Init, after {:.0f} s",
                        brood.title, seconds(spawn.late_after));
        brood.deadline = loop_.after(spawn.late_after, [text] { report(text); });
    }
    const std::optional<NodeId> first = hosts_[brood.ranks.begin()->first].node;
    brood.midwife = first.value_or(origins_.at(thread));
    roster_.send(brood.midwife,
                 Post{thread, post::OpenHub{brood.ranks.size() > 1 || !first, spawn.environment}});
    brood.spawn = std::move(spawn);
    broods_.emplace(thread, std::move(brood));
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
                         static_cast<std::uint32_t>(brood->ranks.size())};
    std::vector<Berth> elsewhere;
    for (const auto& [index, ranks] : brood->ranks) {
        const Host& host = hosts_[index];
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
        parents_[thread] = arrival.brood;
        answer({arrival.brood, post::Letter{}});
    }
}

void Family::hear(Thread thread, const post::Letter& letter)
{
    const auto parent = parents_.find(thread);
    const bool is_from_child = parent != parents_.end();
    if (Brood* brood = find(is_from_child ? parent->second : thread)) {
        if (letter.is_last && ++brood->last_letters == 2) {
            brood->is_established = true;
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
        }
        forget(thread);
    }
}

void Family::hear(Thread thread, const post::Hangup& /*hangup*/)
{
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
    for (const auto& [index, ranks] : brood.ranks) {
        hosts_[index].load -= static_cast<int>(ranks.size());
        roster_.send(hosts_[index].node.value_or(brood.midwife), dismissal);
    }
    parents_.erase(brood.child);
    standstills_.forget(thread);
    handlers_.brood_ended();
}

void Family::note(const Standstill& standstill)
{
    elder_ ? elder_({0, standstill}) : hear(0, standstill);
}

// The first job goes by thread 0.
void Family::hear(Thread thread, const Standstill& standstill)
{
    std::vector<Standstills::Job> jobs = {{0, "the launched job"}};
    for (const auto& [key, brood] : broods_) {
        jobs.push_back({key, "the spawned program " + brood.title});
    }
    const auto job = std::ranges::find(jobs, thread, &Standstills::Job::key);
    if (job == jobs.end()) {
        return;
    }
    if (!standstill.needs_other_jobs) {
        report((thread != 0 ? "in " + job->name + ": " : "") + describe_hang(standstill));
    } else if (const auto text = standstills_.note(thread, standstill, jobs); text && jobs.size() > 1) {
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
