#include "hub/probe_scheduler.hpp"

#include "diagnose/probe_failure.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

namespace moor::hub {

ProbeScheduler::ProbeScheduler(os::EventLoop& loop, AgentTable& roster, const planner::NetworkChoice& choice,
                               const ProbeRound::Order& proved, HealthMonitor& vigil)
    : loop_(loop),
      roster_(roster),
      choice_(choice),
      vigil_(vigil),
      link_timeout_(proved.link_timeout),
      next_wave_(proved.first_wave + 2)
{
    for (const plan::Path& path : proved.paths) {
        proved_[{path}] = Clock::now();
    }
}

void ProbeScheduler::doubt(const rpc::PathSuspect& doubt)
{
    const plan::Location from = roster_.placement().location_of(doubt.from);
    const plan::Location to = roster_.placement().location_of(doubt.to);
    this->doubt(0, {from.node, lane_of(from), to.node, lane_of(to)}, doubt.has_worked);
}

void ProbeScheduler::doubt(std::uint8_t rail, const plan::Path& path, bool has_worked)
{
    const auto proof = proved_.find({path, rail});
    const bool was_proved = proof != proved_.end();
    if (path.from == path.to || (was_proved && Clock::now() - proof->second < proof_lasts)) {
        return;
    }
    doubted_[{path, rail}] |= was_proved || has_worked;
    proceed();
}

void ProbeScheduler::suspect(std::uint8_t rail, const plan::Path& path)
{
    doubted_[{path, rail}] = true;
    proceed();
}

void ProbeScheduler::request(ProbeRound::Order order, Counted counted)
{
    requests_.emplace_back(std::move(order), std::move(counted));
    proceed();
}

void ProbeScheduler::proceed()
{
    if (!round_ && !requests_.empty()) {
        auto [order, counted] = std::move(requests_.front());
        requests_.pop_front();
        run(std::move(order), std::move(counted));
    } else if (!round_ && !doubted_.empty()) {
        begin_round();
    }
}

void ProbeScheduler::run(ProbeRound::Order order, Counted counted)
{
    order.first_wave = std::exchange(next_wave_, next_wave_ + 2);
    round_ = std::make_unique<ProbeRound>(
        loop_, roster_, choice_, std::move(order),
        [this, counted = std::move(counted)](const std::vector<plan::Vote>& votes) {
            for (const plan::Vote& vote : votes) {
                roster_.send(vote.node, rpc::OpenEndpoints{}); // closes the trial endpoints
            }
            counted(votes);
            round_.reset();
            proceed();
        });
}

void ProbeScheduler::adjourn()
{
    doubted_.clear();
    requests_.clear();
    round_.reset();
}

std::uint8_t ProbeScheduler::lane_of(const plan::Location& place) const
{
    return choice_.node_plan(place.node).nic_of(place.local_rank);
}

// Paths that have never worked go first, and apart from the others, since their deadline is shorter.
void ProbeScheduler::begin_round()
{
    const auto first = std::ranges::min_element(doubted_, {}, [](const auto& entry) { return entry.second; });
    const bool persist = first->second;
    rail_ = first->first.rail;
    ProbeRound::Order order = {{}, {}, persist ? link_timeout_ : first_use_patience, persist};
    order.provider = choice_.rail(rail_).provider;

    std::map<NodeId, int> loads;
    for (const auto& [path, has_worked] : doubted_) {
        if (has_worked == persist && path.rail == rail_ && loads[path.from] < paths_per_node &&
            loads[path.to] < paths_per_node) {
            order.paths.push_back(path);
            loads[path.from]++;
            loads[path.to]++;
        }
    }
    for (const auto& [node, load] : loads) {
        if (load > 0) {
            order.nodes.push_back(node);
            order.lanes[node] = choice_.nics(choice_.rail(rail_), node);
        }
    }
    run(std::move(order), [this](const std::vector<plan::Vote>& votes) { count(votes); });
}

void ProbeScheduler::count(const std::vector<plan::Vote>& votes)
{
    const bool was_tested =
        std::none_of(votes.begin(), votes.end(), [](const plan::Vote& vote) { return vote.trial; });
    std::set<RailPath> failed;
    for (const plan::Vote& vote : votes) {
        for (const plan::FailedProbe& probe : vote.probes) {
            failed.insert({probe.path});
        }
        if (vote.trial) {
            weigh_failed_trial(vote.node, *vote.trial);
        }
    }
    for (const plan::Path& path : round_->order().paths) {
        if (!round_->unplugged() && !failed.contains({path})) { // otherwise the next doubt asks again
            proved_[{path, rail_}] = Clock::now();
        }
        if (was_tested && failed.empty()) {
            vigil_.vouch(rail_, path);
        }
        doubted_.erase({path, rail_});
    }
    for (const plan::Vote& vote : votes) {
        if (was_tested && !vote.probes.empty()) {
            weigh_failed_probe(vote.probes.front());
        }
    }
}

// A first use may fall into a flap that is too short for heartbeats to notice, so it gets a second chance.
void ProbeScheduler::weigh_failed_probe(const plan::FailedProbe& probe)
{
    const Duration span = round_->order().patience + first_use_patience;
    if (vigil_.was_troubled(probe.path.from, span) || vigil_.was_troubled(probe.path.to, span)) {
        return;
    }
    if (round_->order().persist) {
        vigil_.condemn(rail_, probe.path, diagnose::dead_path_message(choice_, probe, rail_));
    } else if (retried_.insert({probe.path, rail_}).second) {
        doubted_.try_emplace({probe.path, rail_}, false);
    } else {
        fail("{}", diagnose::dead_path_message(choice_, probe, rail_));
    }
}

// An endpoint may fail to open for lack of memory, say, while the ranks' own are sound.
void ProbeScheduler::weigh_failed_trial(NodeId node, const plan::FailedTrial& trial)
{
    if (!round_->unplugged() && !vigil_.was_troubled(node, first_use_patience) &&
        !std::exchange(has_warned_, true)) {
        report(fmt::format("traffic is stuck or a rank is busy, and the agent on {} cannot tell which: {}",
                           roster_.name_of(node), trial.detail));
    }
}

} // namespace moor::hub
