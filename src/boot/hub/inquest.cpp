#include "boot/hub/inquest.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "plan/diagnosis.hpp"

namespace moor::boot {
namespace {

// A rank that waits for a busy peer doubts the path again and again.
constexpr auto proof_lasts = std::chrono::seconds(10);

constexpr int paths_per_node = 16;

} // namespace

Inquest::Inquest(Loop& loop, Roster& roster, const plan::Choice& choice, const Round::Order& proved,
                 Vigil& vigil)
    : loop_(loop),
      roster_(roster),
      choice_(choice),
      vigil_(vigil),
      link_timeout_(proved.link_timeout),
      next_wave_(proved.first_wave + 2)
{
    for (const plan::Path& path : proved.paths) {
        proved_[path] = Clock::now();
    }
}

void Inquest::doubt(const Doubt& doubt)
{
    const plan::Place from = roster_.placement().place_of(doubt.from);
    const plan::Place to = roster_.placement().place_of(doubt.to);
    const plan::Path path = {from.node, lane_of(from), to.node, lane_of(to)};
    const auto proof = proved_.find(path);
    const bool was_proved = proof != proved_.end();
    if (from.node == to.node || (was_proved && Clock::now() - proof->second < proof_lasts)) {
        return;
    }
    doubted_[path] |= was_proved || doubt.has_worked;
    if (!round_) {
        begin_round();
    }
}

void Inquest::suspect(const plan::Path& path)
{
    doubted_[path] = true;
    if (!round_) {
        begin_round();
    }
}

void Inquest::adjourn()
{
    doubted_.clear();
    round_.reset();
}

std::uint8_t Inquest::lane_of(const plan::Place& place) const
{
    return choice_.node_plan(place.node).lane_of(place.local);
}

// Paths that have never worked go first, and apart from the others, since their deadline is shorter.
void Inquest::begin_round()
{
    const bool persist =
        std::all_of(doubted_.begin(), doubted_.end(), [](const auto& entry) { return entry.second; });
    Round::Order order = {{}, {}, persist ? link_timeout_ : first_use_patience, persist, next_wave_};
    next_wave_ += 2;

    std::map<NodeId, int> loads;
    for (const auto& [path, has_worked] : doubted_) {
        if (has_worked == persist && loads[path.from] < paths_per_node && loads[path.to] < paths_per_node) {
            order.paths.push_back(path);
            loads[path.from]++;
            loads[path.to]++;
        }
    }
    for (const auto& [node, load] : loads) {
        if (load > 0) {
            order.nodes.push_back(node);
        }
    }
    round_ = std::make_unique<Round>(loop_, roster_, choice_, std::move(order),
                                     [this](const std::vector<plan::Vote>& votes) { count(votes); });
}

void Inquest::count(const std::vector<plan::Vote>& votes)
{
    const bool was_tested =
        std::none_of(votes.begin(), votes.end(), [](const plan::Vote& vote) { return vote.trial; });
    std::set<plan::Path, PathOrder> failed;
    for (const plan::Vote& vote : votes) {
        for (const plan::FailedProbe& probe : vote.probes) {
            failed.insert(probe.path);
        }
        if (vote.trial) {
            weigh_failed_trial(vote.node, *vote.trial);
        }
        roster_.send(vote.node, Open{}); // closes the trial endpoints
    }
    for (const plan::Path& path : round_->order().paths) {
        if (!round_->unplugged() && !failed.contains(path)) { // otherwise the next doubt asks again
            proved_[path] = Clock::now();
        }
        if (was_tested && failed.empty()) {
            vigil_.vouch(path);
        }
        doubted_.erase(path);
    }
    for (const plan::Vote& vote : votes) {
        if (was_tested && !vote.probes.empty()) {
            weigh_failed_probe(vote.probes.front());
        }
    }
    round_.reset();
    if (!doubted_.empty()) {
        begin_round();
    }
}

// A first use may fall into a flap that is too short for heartbeats to notice, so it gets a second chance.
void Inquest::weigh_failed_probe(const plan::FailedProbe& probe)
{
    const Duration span = round_->order().patience + first_use_patience;
    if (vigil_.was_troubled(probe.path.from, span) || vigil_.was_troubled(probe.path.to, span)) {
        return;
    }
    if (round_->order().persist) {
        vigil_.condemn(probe.path, plan::dead_path(choice_, probe));
    } else if (retried_.insert(probe.path).second) {
        doubted_.try_emplace(probe.path, false);
    } else {
        fail("{}", plan::dead_path(choice_, probe));
    }
}

// An endpoint may fail to open for lack of memory, say, while the ranks' own are sound.
void Inquest::weigh_failed_trial(NodeId node, const plan::FailedTrial& trial)
{
    if (!round_->unplugged() && !vigil_.was_troubled(node, first_use_patience) &&
        !std::exchange(has_warned_, true)) {
        report(fmt::format("traffic is stuck or a rank is busy, and the agent on {} cannot tell which: {}",
                           roster_.name_of(node), trial.detail));
    }
}

} // namespace moor::boot
