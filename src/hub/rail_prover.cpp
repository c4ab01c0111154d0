#include "hub/rail_prover.hpp"

#include <algorithm>
#include <iterator>

namespace moor::hub {
namespace {

constexpr int max_retry_doublings = 7;
constexpr std::size_t max_sample = 4;

// A link's addresses and routes come a moment after its carrier.
constexpr Duration link_settle_time = std::chrono::milliseconds(500);

Timer retry_timer(std::uint8_t rail)
{
    return {Timer::Kind::rail_retry, {.rail = rail}};
}

} // namespace

RailProver::RailProver(const ProvedNetwork& network, HealthMonitor& health, ProbeScheduler& scheduler,
                       Actions& actions)
    : layout_(network.layout),
      choice_(network.choice),
      link_timeout_(network.link_timeout),
      health_(health),
      scheduler_(scheduler),
      actions_(actions),
      text_(network),
      log_(network.choice, actions),
      proofs_(network.choice.rails().count())
{
    for (const std::uint8_t rail : unproved_rails()) {
        if (choice_.was_dead_at_start(rail)) {
            await_dead_rail(rail);
        } else {
            pending_ |= plan::bit(rail);
            probe(rail);
        }
    }
    if (proofs_.size() > 1) {
        release_probers();
    }
}

std::vector<std::uint8_t> RailProver::unproved_rails() const
{
    std::vector<std::uint8_t> rails;
    for (std::size_t rail = 1; rail < proofs_.size(); rail++) {
        if ((proved_ & plan::bit(rail)) == 0) {
            rails.push_back(static_cast<std::uint8_t>(rail));
        }
    }
    return rails;
}

void RailProver::await_dead_rail(std::uint8_t rail)
{
    const planner::Candidate& candidate = choice_.rail(rail);
    proofs_[rail].is_return_news = true;
    for (const auto& [node, member] : candidate.obstructed) {
        watch(rail, node);
        for (const plan::Path& path : choice_.paths_from(candidate, node)) {
            add_to_sample(rail, path);
        }
    }
    schedule_retry(rail);
}

void RailProver::probe(std::uint8_t rail)
{
    if (layout_.node_count() == 1) {
        accept(rail, {});
        return;
    }
    Proof& proof = proofs_[rail];
    ProbeTask task = {ProbePurpose::secondary_rail, rail, proof.sample};
    proof.stage = proof.sample.empty() ? Proof::Stage::probing_all : Proof::Stage::sampling;
    if (proof.stage == Proof::Stage::probing_all) {
        for (const NodeId node : layout_.nodes()) {
            std::ranges::copy(choice_.paths_from(choice_.rail(rail), node), std::back_inserter(task.paths));
        }
    }
    actions_.cancel_timer(retry_timer(rail));
    scheduler_.request(std::move(task));
}

bool RailProver::on_probe_outcome(const ProbeOutcome& outcome)
{
    Proof& proof = proofs_[outcome.rail];
    const Proof::Stage stage = std::exchange(proof.stage, Proof::Stage::waiting);
    proof.sample.clear();
    if (!outcome.failed_probes.empty() || !outcome.failed_trials.empty()) {
        on_failure(outcome);
    } else if (stage == Proof::Stage::sampling) {
        probe(outcome.rail);
    } else {
        accept(outcome.rail, outcome.paths);
    }
    release_probers();
    return (proved_ & plan::bit(outcome.rail)) != 0;
}

void RailProver::accept(std::uint8_t rail, const std::vector<plan::Path>& paths)
{
    std::vector<plan::NodePlan> nodes;
    for (const NodeId id : layout_.nodes()) {
        const plan::NodePlan node = choice_.node_plan(id);
        nodes.push_back({node.name, {node.nic(rail, 0)}, {}, node.ports, node.probe_port});
    }
    health_.monitor_rail(rail, std::move(nodes), paths);
    proved_ |= plan::bit(rail);
    pending_ &= ~plan::bit(rail);

    if (proofs_[rail].is_return_news) {
        actions_.report(text_.rail_works_now(rail));
    }
    if (proofs_[rail].retries > 0) {
        health_.log_event(text_.rail_works_now(rail));
    }
}

// A standby may fail its proof only because a node is overloaded, so that is left to `moorctl status`.
void RailProver::on_failure(const ProbeOutcome& outcome)
{
    const std::uint8_t rail = outcome.rail;
    if ((std::exchange(pending_, pending_ & ~plan::bit(rail)) & plan::bit(rail)) != 0) {
        const std::string line = text_.unusable_rail(outcome);
        health_.log_event(line);
        if (choice_.rails().is_active(rail)) {
            log_.on_active_rail_unusable(outcome, line);
            actions_.report(line);
            proofs_[rail].is_return_news = true;
        }
    }
    for (const auto& [node, detail] : outcome.failed_trials) {
        add_to_sample(rail, choice_.paths_from(choice_.rail(rail), node).front());
    }
    for (const plan::FailedProbe& probe : outcome.failed_probes) {
        add_to_sample(rail, probe.path);
    }
    for (const plan::Path& path : proofs_[rail].sample) {
        watch(rail, path.from);
        watch(rail, path.to);
    }
    schedule_retry(rail);
}

void RailProver::add_to_sample(std::uint8_t rail, const plan::Path& path)
{
    std::vector<plan::Path>& sample = proofs_[rail].sample;
    if (sample.size() < max_sample && std::ranges::find(sample, path) == sample.end()) {
        sample.push_back(path);
    }
}

void RailProver::watch(std::uint8_t rail, NodeId node)
{
    if (proofs_[rail].watching.insert(node).second) {
        actions_.send(node, rpc::MonitorRail{rail, choice_.nics(choice_.rail(rail), node), {}});
    }
}

void RailProver::take_faults(NodeId node, std::vector<rpc::NicFault>& faults)
{
    for (const std::uint8_t rail : unproved_rails()) {
        Proof& proof = proofs_[rail];
        if (std::erase_if(faults, [rail](const rpc::NicFault& fault) { return fault.rail == rail; }) > 0) {
            proof.down.insert(node);
        } else if (proof.down.erase(node) != 0 && proof.down.empty()) {
            proof.retries = std::min(proof.retries, 1);
            actions_.start_timer(retry_timer(rail), link_settle_time);
        }
    }
}

void RailProver::schedule_retry(std::uint8_t rail)
{
    const int doublings = std::min(proofs_[rail].retries++, max_retry_doublings);
    actions_.start_timer(retry_timer(rail), link_timeout_ / 4 * (1 << doublings));
}

// Not every repair comes with a link event, so the agents whose link is down are asked to look again.
bool RailProver::on_timer(std::uint8_t rail)
{
    const Proof& proof = proofs_[rail];
    if (is_paused_ || proof.stage != Proof::Stage::waiting || (proved_ & plan::bit(rail)) != 0) {
        return false;
    }
    if (proof.down.empty()) {
        probe(rail);
    } else {
        for (const NodeId node : proof.down) {
            actions_.send(node, rpc::Kind::query_health);
        }
        schedule_retry(rail);
    }
    return (proved_ & plan::bit(rail)) != 0;
}

void RailProver::retry_now()
{
    for (const std::uint8_t rail : unproved_rails()) {
        if (proofs_[rail].stage == Proof::Stage::waiting) {
            proofs_[rail].retries = std::min(proofs_[rail].retries, 1);
            actions_.start_timer(retry_timer(rail), {});
        }
    }
}

void RailProver::release_probers()
{
    const auto is_waiting = [](const Proof& proof) { return proof.stage == Proof::Stage::waiting; };
    if (std::ranges::all_of(proofs_, is_waiting)) {
        actions_.broadcast(rpc::Kind::standby_rails_probed);
    }
}

void RailProver::pause()
{
    is_paused_ = true;
    for (Proof& proof : proofs_) {
        proof.stage = Proof::Stage::waiting;
    }
}

void RailProver::resume()
{
    if (std::exchange(is_paused_, false)) {
        retry_now();
    }
}

} // namespace moor::hub
