#include "hub/probe_scheduler.hpp"

#include "diagnose/probe_failure.hpp"
#include "hub/blame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace moor::hub {
namespace {

bool is_for_failover(ProbePurpose purpose)
{
    return purpose != ProbePurpose::first_use && purpose != ProbePurpose::essential_path;
}

} // namespace

const plan::FailedProbe* ProbeOutcome::failure_of(const plan::Path& path) const
{
    const auto found = std::ranges::find(failed_probes, path, &plan::FailedProbe::path);
    return found != failed_probes.end() ? &*found : nullptr;
}

ProbeScheduler::ProbeScheduler(const ProvedNetwork& network, HealthMonitor& health, Actions& actions,
                               Instant now)
    : network_(network), health_(health), actions_(actions), next_round_id_(network.next_round_id)
{
    for (const plan::Path& path : network.paths) {
        essential_.mark_probed({0, path}, now);
    }
}

void ProbeScheduler::on_essential_path_stuck(const RailPath& path, bool has_worked, Instant now)
{
    if (path.path.from != path.path.to && !essential_.was_just_probed(path, now)) {
        essential_.add(path, has_worked || essential_.was_ever_probed(path));
        start_if_idle();
    }
}

void ProbeScheduler::probe_essential_path(const RailPath& path)
{
    essential_.add(path, true);
    start_if_idle();
}

void ProbeScheduler::probe_silent_path(const RailPath& path)
{
    silent_.add(path);
    request_silent_batch();
}

// Only one batch is requested at a time, so that the paths that are reported meanwhile share the next.
void ProbeScheduler::request_silent_batch()
{
    std::optional<PathQueue::Batch> batch = has_silent_batch_ ? std::nullopt : silent_.next_batch();
    if (!batch) {
        return;
    }
    for (const plan::Path& path : batch->paths) {
        silent_.remove({batch->rail, path});
    }
    has_silent_batch_ = true;
    request({ProbePurpose::silent_path, batch->rail, std::move(batch->paths)});
}

void ProbeScheduler::request(ProbeTask task)
{
    requests_.push_back(std::move(task));
    start_if_idle();
}

void ProbeScheduler::cancel_all()
{
    essential_.remove_all();
    silent_.remove_all();
    requests_.clear();
    has_silent_batch_ = false;
    current_.reset();
    actions_.cancel_timer({Timer::Kind::probe_round});
}

void ProbeScheduler::start_if_idle()
{
    if (current_) {
        return;
    }
    if (!requests_.empty()) {
        start(std::move(requests_.front()));
        requests_.pop_front();
    } else if (std::optional<PathQueue::Batch> batch = essential_.next_batch()) {
        start({batch->has_worked ? ProbePurpose::essential_path : ProbePurpose::first_use, batch->rail,
               std::move(batch->paths)});
    }
}

// A round for failover opens only the NICs that its paths use, since a node's other NICs may be down. The
// agents number NICs by their position among the open ones, so the paths are translated both ways.
void ProbeScheduler::start(ProbeTask task)
{
    const planner::NetworkChoice& choice = network_.choice;
    const planner::Candidate& rail = choice.rail(task.rail);
    ProbeRound::Spec spec = {.provider = rail.provider, .paths = task.paths};
    spec.keeps_retrying = task.purpose == ProbePurpose::essential_path;
    spec.timeout = spec.keeps_retrying ? network_.link_timeout : first_use_timeout;
    spec.first_id = std::exchange(next_round_id_, next_round_id_ + ProbeRound::ids_per_round);

    OpenNics open_nics;
    const auto open = [&](NodeId node, std::uint8_t nic) -> std::uint8_t {
        std::vector<std::uint8_t>& numbers = open_nics[node];
        if (numbers.empty() && !is_for_failover(task.purpose)) {
            spec.nics[node] = choice.nics(rail, node);
            numbers.resize(spec.nics[node].size());
            std::iota(numbers.begin(), numbers.end(), 0);
        }
        const std::size_t position = std::ranges::find(numbers, nic) - numbers.begin();
        if (position == numbers.size()) {
            numbers.push_back(nic);
            spec.nics[node].push_back(choice.nics(rail, node).at(nic));
        }
        return position;
    };
    for (plan::Path& path : spec.paths) {
        path.from_nic = open(path.from, path.from_nic);
        path.to_nic = open(path.to, path.to_nic);
    }
    current_.emplace(Current{std::move(task), std::move(open_nics),
                             ProbeRound(network_.layout, std::move(spec), actions_)});
}

std::optional<ProbeOutcome> ProbeScheduler::receive(NodeId node, const rpc::Frame& frame, Instant now)
{
    if (!current_) {
        return std::nullopt;
    }
    current_->round.receive(node, frame);
    if (!current_->round.is_finished()) {
        return std::nullopt;
    }
    for (const auto& [participant, nics] : current_->open_nics) {
        actions_.send(participant, rpc::Kind::close_endpoints);
    }
    ProbeOutcome outcome = collect_outcome();
    note_failed_trials(outcome);
    if (is_for_failover(outcome.purpose)) {
        return outcome;
    }
    evaluate_essential_paths(outcome, now);
    return std::nullopt;
}

void ProbeScheduler::advance()
{
    if (!current_ || !current_->round.is_finished()) {
        return;
    }
    if (current_->task.purpose == ProbePurpose::silent_path) {
        has_silent_batch_ = false;
        request_silent_batch();
    }
    current_.reset();
    start_if_idle();
}

ProbeOutcome ProbeScheduler::collect_outcome() const
{
    ProbeOutcome outcome = {current_->task};
    for (plan::Vote& vote : current_->round.votes()) {
        if (vote.trial) {
            outcome.failed_trials[vote.node] = vote.trial->detail;
        }
        for (plan::FailedProbe& probe : vote.probes) {
            probe.path.from_nic = current_->open_nics.at(probe.path.from).at(probe.path.from_nic);
            probe.path.to_nic = current_->open_nics.at(probe.path.to).at(probe.path.to_nic);
            outcome.failed_probes.push_back(std::move(probe));
        }
    }
    return outcome;
}

void ProbeScheduler::evaluate_essential_paths(const ProbeOutcome& outcome, Instant now)
{
    const bool was_tested = outcome.failed_trials.empty();
    std::set<RailPath> failed;
    for (const plan::FailedProbe& probe : outcome.failed_probes) {
        failed.insert({outcome.rail, probe.path});
    }
    for (const plan::Path& path : outcome.paths) {
        // A path that is not marked is probed again as soon as a rank reports it.
        if (!current_->round.found_link_down() && !failed.contains({outcome.rail, path})) {
            essential_.mark_probed({outcome.rail, path}, now);
        }
        if (was_tested && failed.empty()) {
            health_.on_probe_passed(outcome.rail, path);
        }
        essential_.remove({outcome.rail, path});
    }

    // Only each node's first failure is judged.
    std::set<NodeId> judged;
    for (const plan::FailedProbe& probe : outcome.failed_probes) {
        if (was_tested && judged.insert(probe.path.from).second) {
            evaluate_failed_probe(probe);
        }
    }
}

// A fault that the HealthMonitor has seen explains the failure, and is left to it. A first use may fall into
// a link flap that is too short for heartbeats to notice, so it gets a second chance.
void ProbeScheduler::evaluate_failed_probe(const plan::FailedProbe& probe)
{
    const std::uint8_t rail = current_->task.rail;
    const Duration span = current_->round.spec().timeout + first_use_timeout;
    if (health_.had_fault_within(probe.path.from, rail, span) ||
        health_.had_fault_within(probe.path.to, rail, span)) {
        return;
    }
    if (current_->task.purpose == ProbePurpose::essential_path) {
        health_.on_probe_failed(rail, probe.path, diagnose::dead_path_message(network_.choice, probe, rail));
    } else if (retried_first_uses_.insert({rail, probe.path}).second) {
        essential_.add({rail, probe.path});
    } else {
        const std::string text = diagnose::dead_path_message(network_.choice, probe, rail);
        actions_.log({history::EventKind::ended, text.substr(0, text.find('\n')),
                      suspect_ends(network_.choice, rail, probe)});
        actions_.end_job(text);
    }
}

// A trial endpoint may fail to open while the ranks' own endpoints work, above all if the ranks hold all of
// the NIC's contexts. Most such probes follow a wait for a busy rank, so the job prints nothing.
void ProbeScheduler::note_failed_trials(const ProbeOutcome& outcome)
{
    if (outcome.purpose == ProbePurpose::secondary_rail || outcome.purpose == ProbePurpose::repaired_port ||
        current_->round.found_link_down()) {
        return;
    }
    for (const auto& [node, detail] : outcome.failed_trials) {
        if (obstacle_.empty() && !health_.had_fault_within(node, outcome.rail, first_use_timeout)) {
            obstacle_ = fmt::format("the agent on {} could not probe a stalled path: {}",
                                    network_.layout.name_of(node), detail);
            health_.log_event(obstacle_);
        }
    }
}

} // namespace moor::hub
