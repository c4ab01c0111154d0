#include "plan/choice.hpp"

#include "base/error.hpp"
#include "plan/provider.hpp"

#include <utility>

namespace moor::plan {
namespace {

using namespace std::chrono_literals;

// By how many rounds have timed out so far. A healthy probe takes milliseconds; the first rounds also leave
// time for TCP to repeat a lost SYN, and the later ones are for providers of last resort.
constexpr Duration patience_after[] = {3s, 2s, 1s, 500ms};

bool took_its_time(const Vote& vote)
{
    return (vote.trial && vote.trial->ending == Ending::hung) ||
           std::ranges::any_of(vote.probes, [](const FailedProbe& probe) { return probe.waited >= 1s; });
}

// Whether `other` would fail on the same two interfaces as `tried` did.
bool would_fail_too(const FailedProbe& probe, const std::string& tried, const std::string& other)
{
    const std::string_view protocol = protocol_of(tried);
    if (tried == other || protocol.empty() || probe.symptom == Symptom::error) {
        return tried == other;
    }
    const bool no_way = probe.symptom == Symptom::unreachable || probe.symptom == Symptom::misrouted ||
                        probe.neighbour == Neighbour::silent;
    return no_way ? !protocol_of(other).empty() : protocol == protocol_of(other);
}

// The lane of `targets` that is in the subnet of `source`, or else the one at the same position.
std::size_t facing_lane(const Lane& source, std::size_t position, const std::vector<Lane>& targets)
{
    for (std::size_t step = 0; step < targets.size(); ++step) {
        const std::size_t lane = (position + step) % targets.size();
        if (source.address.contains(targets[lane].address)) {
            return lane;
        }
    }
    return position % targets.size();
}

} // namespace

Choice::Choice(Job job) : job_(std::move(job))
{
    if (job_.nodes.empty() || job_.placement.node_count() > job_.nodes.size()) {
        fail("there are records of {} nodes for ranks on {}", job_.nodes.size(), job_.placement.node_count());
    }
    std::vector<Round> past = std::exchange(job_.rounds, {});
    if (job_.has_errors()) {
        state_ = State::failed;
        return;
    }
    if (!job_.uses_network()) {
        state_ = State::proved;
        return;
    }
    ranking_ = rank_candidates(job_);
    fates_.resize(ranking_.candidates.size());
    advance();

    while (state_ == State::probing) {
        const auto round = std::ranges::find_if(past, [&](const Round& one) {
            return one.provider == provider() && one.network == network_of(*current()).name;
        });
        if (round == past.end()) {
            break;
        }
        count(round->votes);
    }
}

const Candidate* Choice::current() const
{
    return state_ == State::failed || ranking_.candidates.empty() ? nullptr : &ranking_.candidates[current_];
}

const Choice::Fate& Choice::fate(const Candidate& candidate) const
{
    return fates_[&candidate - ranking_.candidates.data()];
}

const std::string& Choice::provider() const
{
    static const std::string none;
    return current() != nullptr ? current()->provider : none;
}

bool Choice::opaque() const
{
    return current() != nullptr && current()->opaque;
}

std::vector<Lane> Choice::lanes(NodeId node) const
{
    return current() != nullptr ? lanes(*current(), node) : std::vector<Lane>{};
}

std::vector<Lane> Choice::lanes(const Candidate& candidate, NodeId node) const
{
    const NodeRecord& record = job_.nodes.at(index_of(node));
    const Stack& stack = *record.stack(candidate.provider);
    std::vector<Lane> result;
    result.reserve(network_of(candidate).on(index_of(node)).size());
    for (const Member& member : network_of(candidate).on(index_of(node))) {
        const Interface& interface = member.in(record);
        result.push_back({interface.title(), stack.access_to(member.interface)->domain,
                          candidate.opaque ? IpAddress{} : member.address_in(record), interface.index});
    }
    return result;
}

std::vector<Path> Choice::paths_from(NodeId node) const
{
    return current() != nullptr ? paths_from(*current(), node) : std::vector<Path>{};
}

// The next node is usually on the same switch, and the one halfway round on another. Any rank may talk to
// any other, so the paths to the far node also cross from each lane to a different one.
std::vector<Path> Choice::paths_from(const Candidate& candidate, NodeId node) const
{
    const std::size_t nodes = job_.nodes.size();
    const std::vector<Lane> sources = lanes(candidate, node);
    std::vector<Path> paths;
    for (std::size_t crossing = 0; crossing <= 1 && nodes > 1; ++crossing) {
        const std::size_t step = crossing == 0 || nodes == 2 ? 1 : std::max<std::size_t>(2, nodes / 2);
        const auto target = static_cast<NodeId>((index_of(node) + step) % nodes);
        const std::vector<Lane> targets = lanes(candidate, target);
        for (std::size_t lane = 0; lane < sources.size(); ++lane) {
            const std::size_t to_lane =
                (facing_lane(sources[lane], lane, targets) + crossing) % targets.size();
            const Path path = {node, std::uint8_t(lane), target, std::uint8_t(to_lane)};
            if (std::ranges::find(paths, path) == paths.end()) {
                paths.push_back(path);
            }
        }
    }
    return paths;
}

Duration Choice::patience() const
{
    const std::size_t slow_rounds = std::ranges::count_if(
        job_.rounds, [](const Round& round) { return std::ranges::any_of(round.votes, took_its_time); });
    return patience_after[std::min(slow_rounds, std::size(patience_after) - 1)];
}

void Choice::check(const Path& path) const
{
    for (const auto& [node, lane] :
         {std::pair(path.from, path.from_lane), std::pair(path.to, path.to_lane)}) {
        if (current() == nullptr || index_of(node) >= job_.nodes.size() ||
            lane >= network_of(*current()).on(index_of(node)).size()) {
            fail("a vote names NIC {} of node {}, which is not part of the network", lane, index_of(node));
        }
    }
}

void Choice::count(std::vector<Vote> votes)
{
    if (state_ != State::probing) {
        fail("votes arrived after the network was decided");
    }
    std::erase_if(votes, [](const Vote& vote) { return vote.is_yes() && vote.seats.empty(); });
    std::ranges::stable_sort(votes, {}, &Vote::node);
    for (const Vote& vote : votes) {
        const std::uint8_t last_seat = vote.seats.empty() ? 0 : std::ranges::max(vote.seats);
        check({vote.node, vote.trial ? vote.trial->lane : std::uint8_t{0}, vote.node, last_seat});
        for (const FailedProbe& probe : vote.probes) {
            check(probe.path);
        }
    }

    // A node with no endpoint cannot answer, which says nothing about the path to it.
    if (std::ranges::any_of(votes, [](const Vote& vote) { return vote.trial.has_value(); })) {
        std::erase_if(votes, [](const Vote& vote) { return !vote.trial; });
    }
    const bool carried = std::ranges::all_of(votes, &Vote::is_yes);
    fates_[current_] = {job_.rounds.size(), true, !carried && only_crossings_failed(votes)};
    tried_.push_back(current_);
    job_.rounds.push_back({provider(), network_of(*current()).name, std::move(votes)});

    if (carried) {
        state_ = State::proved;
        choose_rails();
    } else if (!job_.policy.fallback && !fates_[current_].excused) {
        state_ = State::failed;
    } else {
        ++current_;
        advance();
    }
}

bool Choice::crosses_subnets(const Path& path) const
{
    const IpAddress source = lanes(path.from)[path.from_lane].address;
    const std::vector<Lane> targets = lanes(path.to);
    const auto faces = [&](const Lane& lane) { return source.contains(lane.address); };
    return !faces(targets[path.to_lane]) && std::ranges::any_of(targets, faces);
}

bool Choice::only_crossings_failed(const std::vector<Vote>& votes) const
{
    const auto crosses = [&](const FailedProbe& probe) { return crosses_subnets(probe.path); };
    return std::ranges::all_of(
        votes, [&](const Vote& vote) { return !vote.trial && std::ranges::all_of(vote.probes, crosses); });
}

// Moves on to the first candidate that is not already known to fail.
void Choice::advance()
{
    for (; current_ < ranking_.candidates.size(); ++current_) {
        const Candidate& candidate = ranking_.candidates[current_];
        if (candidate.flaw && !job_.policy.fallback) {
            break;
        }
        if (!candidate.flaw) {
            fates_[current_].round = round_against(candidate);
            if (!fates_[current_].round) {
                return;
            }
        }
    }
    state_ = State::failed;
}

std::optional<std::size_t> Choice::round_against(const Candidate& candidate) const
{
    for (std::size_t round = 0; round < tried_.size(); ++round) {
        const Candidate& tried = ranking_.candidates[tried_[round]];
        const auto uses = [&](NodeId node, std::uint8_t lane) {
            const std::uint8_t interface = network_of(tried).on(index_of(node))[lane].interface;
            return std::ranges::count(network_of(candidate).on(index_of(node)), interface,
                                      &Member::interface) > 0;
        };
        const auto dooms = [&](const FailedProbe& probe) {
            return would_fail_too(probe, tried.provider, candidate.provider) &&
                   uses(probe.path.from, probe.path.from_lane) && uses(probe.path.to, probe.path.to_lane);
        };
        for (const Vote& vote : job_.rounds[round].votes) {
            if ((vote.trial && tried.provider == candidate.provider && uses(vote.node, vote.trial->lane)) ||
                std::ranges::any_of(vote.probes, dooms)) {
                return round;
            }
        }
    }
    return std::nullopt;
}

NodePlan Choice::node_plan(NodeId node) const
{
    const NodeRecord& record = job_.nodes.at(index_of(node));
    NodePlan result = {record.name, lanes(node), {}, record.ports, record.probe_port};
    result.site = record.site;
    if (result.lanes.size() > 1 && state_ == State::proved) {
        const std::vector<Vote>& votes = job_.rounds.back().votes;
        const auto vote = std::ranges::lower_bound(votes, node, {}, &Vote::node);
        if (vote != votes.end() && vote->node == node) {
            result.seats = vote->seats;
        }
    }
    if (result.lanes.size() > 1 && result.seats.empty() && !record.tasks.empty()) {
        result.seats = seat(record.interfaces, result.lanes, record.tasks);
    }
    for (const std::size_t spare : spares_) {
        result.spares.push_back(std::move(lanes(ranking_.candidates[spare], node).front()));
    }
    return result;
}

Encoded Choice::plan() const
{
    if (state_ != State::proved) {
        fail("there is no plan before a network is proved");
    }
    PlanWriter writer(provider(), opaque(), job_.placement, rails_);
    for (std::uint32_t node = 0; node < job_.nodes.size(); ++node) {
        writer.add(node_plan(NodeId{node}));
    }
    return writer.finish();
}

void Choice::add_phase(std::string name, Duration time)
{
    job_.phases.push_back({std::move(name), std::chrono::duration_cast<std::chrono::microseconds>(time)});
}

} // namespace moor::plan
