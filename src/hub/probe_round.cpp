#include "hub/probe_round.hpp"

#include "util/hostlist.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace moor::hub {
namespace {

// Agents keep their own, much shorter deadlines. An agent that is silent for this long has been stopped,
// perhaps with the whole job, so the hub only warns. A node that has failed loses its connection instead.
constexpr auto slow_agent_warning_delay = std::chrono::seconds(120);

// After a failure, the second wave only sharpens the diagnosis.
constexpr Duration timeout_after_failure = std::chrono::milliseconds(300);

// Ranks and probers that load libfabric together wait a little for a CPU on any small node. The normal
// timeout covers that much. A longer wait earns extra time.
constexpr Duration usual_cpu_wait = std::chrono::milliseconds(500);
constexpr Duration max_extra_timeout = std::chrono::seconds(30);

} // namespace

ProbeRound::ProbeRound(const JobLayout& layout, Spec spec, Actions& actions)
    : layout_(layout), spec_(std::move(spec)), actions_(actions), round_id_(spec_.first_id)
{
    for (const auto& [node, nics] : spec_.nics) {
        participants_[node].vote.node = node;
        actions_.add(action::SetAckTimeout{node, spec_.ack_timeout});
    }
    std::set<std::pair<NodeId, NodeId>> pairs;
    for (const plan::Path& path : spec_.paths) {
        pairs.emplace(path.from, path.to);
    }
    for (const plan::Path& path : spec_.paths) {
        const bool is_return = path.from > path.to && pairs.contains({path.to, path.from});
        (is_return ? next_wave_ : this_wave_).push_back(path);
    }
    open_endpoints();
}

void ProbeRound::receive(NodeId node, const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::endpoints_opened) {
        on_endpoints_opened(node, frame.as<rpc::EndpointsOpened>());
    } else {
        on_probe_result(node, frame.as<rpc::ProbeResult>());
    }
}

void ProbeRound::open_endpoints()
{
    for (const auto& [node, nics] : spec_.nics) {
        actions_.send(node, rpc::OpenEndpoints{round_id_, spec_.provider, nics});
    }
    await_all({});
}

void ProbeRound::on_endpoints_opened(NodeId node, rpc::EndpointsOpened opened)
{
    if (opened.round_id != round_id_) {
        return;
    }
    Participant& participant = participants_.at(node);
    participant.addresses = std::move(opened.addresses);
    participant.vote.nic_of_rank = std::move(opened.nic_of_rank);
    participant.vote.gpu_path = opened.gpu_path;
    cpu_wait_ = std::max(cpu_wait_, opened.cpu_wait);
    found_link_down_ = found_link_down_ || opened.link_is_down;
    if (opened.failure) {
        participant.vote.trial = std::move(opened.failure);
        trial_failed_ = true;
    }
    if (was_last_to_answer(participant)) {
        trial_failed_ ? finish() : send_probes();
    }
}

void ProbeRound::send_probes()
{
    const Duration timeout = probe_failed_ ? std::min(spec_.timeout, timeout_after_failure) : spec_.timeout;
    const Duration excess_wait = probe_failed_ ? Duration::zero() : cpu_wait_ - usual_cpu_wait;
    const Duration extra_timeout = std::clamp(2 * excess_wait, Duration::zero(), max_extra_timeout);
    std::map<NodeId, std::vector<rpc::ProbeTarget>> targets;
    for (const plan::Path& path : this_wave_) {
        targets[path.from].push_back({path, participants_.at(path.to).addresses.at(path.to_nic)});
    }
    for (const auto& [node, participant] : participants_) {
        actions_.send(
            node, rpc::ProbeRequest{std::move(targets[node]), timeout, spec_.keeps_retrying, extra_timeout});
    }
    await_all(timeout);
}

// A node sends a second result if its provider crashes while it answers the other nodes' probes.
void ProbeRound::on_probe_result(NodeId node, rpc::ProbeResult result)
{
    if (result.round_id != round_id_) {
        return;
    }
    Participant& participant = participants_.at(node);
    std::ranges::copy(result.failed_probes, std::back_inserter(participant.vote.probes));
    probe_failed_ = probe_failed_ || !result.failed_probes.empty();
    if (result.failure) {
        participant.vote.trial = std::move(result.failure);
        trial_failed_ = true;
    }
    if (!was_last_to_answer(participant)) {
        return;
    }
    if (trial_failed_ || next_wave_.empty()) {
        finish();
        return;
    }
    this_wave_ = std::exchange(next_wave_, {});
    round_id_++;
    open_endpoints();
}

void ProbeRound::await_all(Duration timeout)
{
    for (auto& [node, participant] : participants_) {
        participant.is_awaited = true;
    }
    awaited_ = participants_.size();
    actions_.start_timer({Timer::Kind::probe_round}, timeout + slow_agent_warning_delay);
}

void ProbeRound::on_timer()
{
    std::vector<std::string> names;
    for (const auto& [node, participant] : participants_) {
        if (participant.is_awaited) {
            names.push_back(layout_.name_of(node));
        }
    }
    actions_.report(fmt::format("still waiting for the job's agent on {}, after {} s; is the job suspended?",
                                fold_names(names), slow_agent_warning_delay.count()));
}

bool ProbeRound::was_last_to_answer(Participant& participant)
{
    return std::exchange(participant.is_awaited, false) && --awaited_ == 0;
}

void ProbeRound::finish()
{
    is_finished_ = true;
    actions_.cancel_timer({Timer::Kind::probe_round});
    for (const auto& [node, participant] : participants_) {
        actions_.add(action::SetAckTimeout{node, {}});
    }
}

std::vector<plan::Vote> ProbeRound::votes() const
{
    std::vector<plan::Vote> votes;
    votes.reserve(participants_.size());
    for (const auto& [node, participant] : participants_) {
        votes.push_back(participant.vote);
    }
    return votes;
}

} // namespace moor::hub
