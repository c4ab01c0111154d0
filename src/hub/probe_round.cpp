#include "hub/probe_round.hpp"

#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"

#include <set>

namespace moor::hub {
namespace {

// Agents keep their own, much shorter deadlines. One that is silent for this long has been stopped, perhaps
// with the whole job, and is waited for. A node that has failed shows in its connection instead.
constexpr auto time_for_agents = std::chrono::seconds(120);

// After a failure, the second wave only sharpens the diagnosis.
constexpr Duration afterthought = std::chrono::milliseconds(300);

// Ranks and probers that load libfabric together queue a little on any small node. The patience covers that.
constexpr Duration usual_crowding = std::chrono::milliseconds(500);
constexpr Duration most_grace = std::chrono::seconds(30);

} // namespace

ProbeRound::ProbeRound(os::EventLoop& loop, AgentTable& roster, const planner::NetworkChoice& choice,
                       Order order, std::function<void(std::vector<plan::Vote>)> counted)
    : loop_(loop),
      roster_(roster),
      choice_(choice),
      order_(std::move(order)),
      counted_(std::move(counted)),
      wave_(order_.first_wave)
{
    for (const NodeId node : order_.nodes) {
        parts_[node].vote.node = node;
        roster_.set_ack_timeout(node, order_.link_timeout);
    }
    std::set<std::pair<NodeId, NodeId>> pairs;
    for (const plan::Path& path : order_.paths) {
        pairs.emplace(path.from, path.to);
    }
    for (const plan::Path& path : order_.paths) {
        const bool is_return = path.from > path.to && pairs.contains({path.to, path.from});
        (is_return ? next_wave_ : this_wave_).push_back(path);
    }
    open();
}

void ProbeRound::open()
{
    for (const NodeId node : order_.nodes) {
        roster_.send(node, order_.lanes.empty()
                               ? rpc::OpenEndpoints{wave_, choice_.provider(), choice_.nics(node)}
                               : rpc::OpenEndpoints{wave_, order_.provider, order_.lanes.at(node)});
    }
    await_all({});
}

void ProbeRound::receive(NodeId node, rpc::EndpointsOpened opened)
{
    if (opened.round_id != wave_) {
        return;
    }
    Part& part = parts_.at(node);
    part.addresses = std::move(opened.addresses);
    part.vote.nic_of_rank = std::move(opened.nic_of_rank);
    crowding_ = std::max(crowding_, opened.cpu_wait);
    if (opened.link_is_down) {
        unplugged_ = node;
    }
    if (opened.failure) {
        part.vote.trial = std::move(opened.failure);
        trial_failed_ = true;
    }
    if (was_last(part)) {
        trial_failed_ ? finish() : probe();
    }
}

void ProbeRound::probe()
{
    const Duration patience = probe_failed_ ? std::min(order_.patience, afterthought) : order_.patience;
    const Duration excess = probe_failed_ ? Duration::zero() : crowding_ - usual_crowding;
    const Duration grace = std::clamp(2 * excess, Duration::zero(), most_grace);
    std::map<NodeId, std::vector<rpc::ProbeTarget>> targets;
    for (const plan::Path& path : this_wave_) {
        targets[path.from].push_back({path, parts_.at(path.to).addresses.at(path.to_nic)});
    }
    for (const NodeId node : order_.nodes) {
        roster_.send(node, rpc::ProbeRequest{std::move(targets[node]), patience, order_.persist, grace});
    }
    await_all(patience);
}

// A node whose own probes are done speaks again if its provider crashes while it answers the others.
void ProbeRound::receive(NodeId node, rpc::ProbeResult probed)
{
    if (probed.round_id != wave_) {
        return;
    }
    Part& part = parts_.at(node);
    part.vote.probes.insert(part.vote.probes.end(), probed.failed_probes.begin(), probed.failed_probes.end());
    probe_failed_ = probe_failed_ || !probed.failed_probes.empty();
    if (probed.failure) {
        part.vote.trial = std::move(probed.failure);
        trial_failed_ = true;
    }
    if (!was_last(part)) {
        return;
    }
    if (trial_failed_ || next_wave_.empty()) {
        finish();
        return;
    }
    this_wave_ = std::exchange(next_wave_, {});
    wave_++;
    open();
}

void ProbeRound::await_all(Duration patience)
{
    for (auto& entry : parts_) {
        entry.second.awaited = true;
    }
    awaited_ = parts_.size();
    deadline_ = loop_.after(patience + time_for_agents, [this] {
        std::vector<std::string> names;
        for (const auto& [node, part] : parts_) {
            if (part.awaited) {
                names.push_back(roster_.name_of(node));
            }
        }
        report(fmt::format("still waiting for the job's agent on {}, after {} s; is the job suspended?",
                           fold_names(names), time_for_agents.count()));
    });
}

bool ProbeRound::was_last(Part& part)
{
    return std::exchange(part.awaited, false) && --awaited_ == 0;
}

void ProbeRound::finish()
{
    for (const NodeId node : order_.nodes) {
        roster_.set_ack_timeout(node, {});
    }
    std::vector<plan::Vote> votes;
    votes.reserve(parts_.size());
    for (auto& entry : parts_) {
        votes.push_back(std::move(entry.second.vote));
    }
    const auto counted = std::move(counted_);
    counted(std::move(votes));
}

} // namespace moor::hub
