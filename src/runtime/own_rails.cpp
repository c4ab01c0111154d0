#include "runtime/own_rails.hpp"

#include <algorithm>

namespace moor::runtime {
namespace {

using Advice = channel::RailInfo::Advice;

constexpr std::uint8_t active_tier = max_rails;
constexpr double bytes_per_megabit = 1e6 / 8;

// FNV-1a, which is the same in every build. It is never 0.
std::uint32_t hash_of(std::string_view text)
{
    std::uint32_t hash = 2166136261;
    for (const char letter : text) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
    }
    return hash | 1;
}

} // namespace

OwnRails::OwnRails(const plan::Plan& plan, Rank rank, plan::Routing first, std::string assigned)
    : plan_(plan),
      first_(std::move(first)),
      assigned_(std::move(assigned)),
      location_(plan.placement().location_of(rank)),
      node_(plan.node(location_.node)),
      own_first_(first_endpoints(rank)),
      infos_(own_first_.size())
{
    const plan::Rails& rails = plan.rails();
    for (std::size_t rail = 0; rail < infos_.size(); rail++) {
        const std::uint8_t planned = plan_rail(rail);
        channel::RailInfo& info = infos_[rail];
        info.is_active = rails.is_active(planned) && !rails.is_preferred(planned);
        info.tier = info.is_active ? active_tier : planned + (rails.is_preferred(planned) ? 0 : active_tier);
        info.carries_packets = rail == 0 || planned != 0;
    }
    take_advice(first_);
    infos_[packet_rail(plan::endpoints_between(rails, own_first_, own_first_))].is_home = true;
}

std::uint8_t OwnRails::plan_rail(std::size_t rail) const
{
    return rail < plan_.rails().width ? 0 : rail + 1 - plan_.rails().width;
}

plan::Endpoints OwnRails::first_endpoints(Rank rank) const
{
    const plan::Location location = plan_.placement().location_of(rank);
    plan::Endpoints endpoints =
        plan::endpoints_of(plan_.rails(), first_, plan_.node(location.node), location);
    endpoints.resize(std::min(endpoints.size(), max_rails));
    return endpoints;
}

// A rail on which every NIC is to be avoided keeps the one that it had, in case nothing else works.
void OwnRails::take_advice(const plan::Routing& advice)
{
    const plan::Endpoints ports =
        plan::endpoints_of(plan_.rails(), {~plan::Bits{0}, advice.disabled}, node_, location_);
    for (std::size_t rail = 0; rail < infos_.size(); rail++) {
        channel::RailInfo& info = infos_[rail];
        if (ports[rail]) {
            info.advice = (advice.rails & plan::bit(plan_rail(rail))) != 0 ? Advice::use : Advice::unproved;
            info.nic = ports[rail]->nic;
        } else {
            info.advice = info.carries_packets ? Advice::avoid : Advice::no_nic;
        }
        const plan::Nic& own = nic(rail);
        info.speed = own.speed * bytes_per_megabit;
        info.network = {info.carries_packets ? hash_of(provider(rail)) : 0,
                        hash_of(own.address ? own.address.subnet().text() : ""), hash_of(own.interface)};
    }
}

// Packets take the rail of the rank's assigned NIC. Failing that, the node's ranks are spread over the rails
// round-robin.
std::uint8_t OwnRails::packet_rail(plan::Bits rails) const
{
    std::vector<std::uint8_t> choices;
    for (std::size_t rail = 0; rail < infos_.size(); rail++) {
        if ((rails & plan::bit(rail)) != 0 && infos_[rail].carries_packets) {
            if (own_first_[rail] &&
                node_.nic(plan_rail(rail), own_first_[rail]->nic).interface == assigned_) {
                return rail;
            }
            choices.push_back(rail);
        }
    }
    return choices.at(location_.local_rank % choices.size());
}

channel::Route OwnRails::first_route(Rank peer) const
{
    if (infos_.size() == 1) {
        return {};
    }
    const plan::Bits shared = plan::endpoints_between(plan_.rails(), own_first_, first_endpoints(peer));
    return {packet_rail(shared), shared};
}

} // namespace moor::runtime
