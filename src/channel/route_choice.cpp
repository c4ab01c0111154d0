#include "channel/route_choice.hpp"

#include <algorithm>
#include <tuple>

namespace moor::channel {
namespace {

// Routed networks have several subnets, and nodes may have different names for one network. So either will
// do. If that is wrong, the route fails as any other would.
bool is_same_network(const NetworkName& one, const NetworkName& other)
{
    return one.provider != 0 && one.provider == other.provider &&
           (one.subnet == other.subnet || one.interface == other.interface);
}

struct Candidate {
    std::uint8_t leaders;
    std::uint8_t followers;
    std::pair<std::uint32_t, std::uint8_t> cost;
};

// Jobs that have connected have the same provider on their first rails, and have been using those.
std::vector<Candidate> candidates_of(std::span<const RailOffer> leader, std::span<const RailOffer> follower,
                                     bool is_foreign)
{
    std::vector<Candidate> candidates;
    for (std::size_t one = 0; one < leader.size(); one++) {
        for (std::size_t other = 0; other < follower.size(); other++) {
            const bool is_joined = is_foreign
                                       ? (one == 0 && other == 0) ||
                                             is_same_network(leader[one].network, follower[other].network)
                                       : one == other;
            const std::uint32_t penalty = std::max(leader[one].penalty, follower[other].penalty);
            if (is_joined && penalty != RailOffer::unusable) {
                candidates.push_back({std::uint8_t(one), std::uint8_t(other), {penalty, leader[one].tier}});
            }
        }
    }
    return candidates;
}

} // namespace

std::optional<RouteChoice> choose_route(const Offers& offers)
{
    const std::span<const RailOffer> leader = offers.is_leader ? offers.own : offers.peers;
    std::vector<Candidate> best =
        candidates_of(leader, offers.is_leader ? offers.peers : offers.own, offers.is_foreign);
    if (best.empty()) {
        return std::nullopt;
    }
    const auto least = std::ranges::min(best, {}, &Candidate::cost).cost;
    std::erase_if(best, [&](const Candidate& candidate) { return candidate.cost != least; });
    std::ranges::stable_sort(best, std::greater(), [&](const Candidate& candidate) {
        return std::pair(leader[candidate.leaders].carries_packets, leader[candidate.leaders].is_home);
    });
    best.resize(offers.is_foreign ? 1 : best.size());

    RouteChoice choice = {{offers.is_leader ? best.front().leaders : best.front().followers, 0}};
    for (const Candidate& candidate : best) {
        const std::uint8_t own = offers.is_leader ? candidate.leaders : candidate.followers;
        choice.route.bulk_rails |= 1U << own;
        choice.peer_rails[own] = offers.is_leader ? candidate.followers : candidate.leaders;
    }
    return choice;
}

bool must_replace_link(const Offers& offers, const RouteChoice& choice, std::size_t rail)
{
    const RailOffer& own = offers.own[rail];
    const RailOffer& peers = offers.peers[choice.peer_rails[rail]];
    return (own.faulty_with == peers.link || peers.faulty_with == own.link) &&
           std::pair(own.troubled_share, offers.is_leader) >
               std::pair(peers.troubled_share, !offers.is_leader);
}

} // namespace moor::channel
