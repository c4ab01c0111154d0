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

Inquest::Inquest(Loop& loop, Roster& roster, const plan::Choice& choice, const Round::Order& proved)
    : loop_(loop),
      roster_(roster),
      choice_(choice),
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
    Round::Order order = {{},      {},         persist ? link_timeout_ : first_use_patience,
                          persist, next_wave_, link_timeout_};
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
    for (const plan::Vote& vote : votes) {
        if (was_tested && !vote.probes.empty()) {
            fail("{}", plan::dead_path(choice_, vote.probes.front()));
        }
        if (vote.trial) {
            weigh_failed_trial(vote.node, *vote.trial);
        } else {
            down_since_.erase(vote.node);
        }
        roster_.send(vote.node, Open{}); // closes the trial endpoints
    }
    for (const plan::Path& path : round_->order().paths) {
        if (!round_->unplugged()) { // otherwise the next doubt asks again
            proved_[path] = Clock::now();
        }
        doubted_.erase(path);
    }
    round_.reset();
    if (!doubted_.empty()) {
        begin_round();
    }
}

// An endpoint may fail to open for lack of memory, say, while the ranks' own are sound.
void Inquest::weigh_failed_trial(NodeId node, const plan::FailedTrial& trial)
{
    if (node == round_->unplugged()) {
        const Duration down_for = Clock::now() - down_since_.try_emplace(node, Clock::now()).first->second;
        if (down_for >= link_timeout_) {
            const plan::Lane lane = choice_.lanes(node).at(trial.lane);
            fail(
                "{} on {} has been down, or without its address {}, for {:.0f} s, so the job has been ended\n"
                "  try: `ip address show {}` there; MOOR_LINK_TIMEOUT sets how long a job waits",
                lane.interface, roster_.name_of(node), lane.address.host(), seconds(down_for),
                lane.interface);
        }
    } else if (!round_->unplugged() && !std::exchange(has_warned_, true)) {
        report(fmt::format("traffic is stuck or a rank is busy, and the agent on {} cannot tell which: {}",
                           roster_.name_of(node), trial.detail));
    }
}

} // namespace moor::boot
