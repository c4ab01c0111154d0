#include "planner/score.hpp"

#include <utility>

namespace moor::planner {
namespace {

// Virtual NICs often report no speed.
constexpr std::int64_t assumed_speed = 1000;

// The management network wins only if it is more than this many times as fast as the other. Otherwise a
// node whose one real NIC carries the default route would send its messages over a service port.
constexpr std::int64_t management_handicap = 4;

using Penalty = std::int64_t;

struct Rule {
    Penalty (*penalty)(const ScoreInputs&);
    RankReason reason;
    bool is_speed = false;
};

std::int64_t speed_of(const ScoreInputs& inputs)
{
    return inputs.traits.speed != 0 ? inputs.traits.speed : assumed_speed;
}

// Each of these counts early for some candidates, and later for all.
constexpr RankReason fewer_nics = {"fewer NICs", "the chosen network has more NICs"};
constexpr RankReason no_address = {"no IP address", "it has no IP address of its own, and is no faster"};

// In order of importance: a rule decides only between candidates that tie on all the earlier ones.
constexpr Rule rules[] = {
    {[](const ScoreInputs& it) -> Penalty { return it.provider_preference; },
     {"another provider was preferred", "the preferred provider does not run on it"}},
    {[](const ScoreInputs& it) -> Penalty { return it.fit == plan::Fit::last_resort; },
     {"a provider of last resort", "only a slow provider of last resort runs on it"}},
    {[](const ScoreInputs& it) -> Penalty { return it.fit == plan::Fit::doubtful; },
     {"the provider is not known to suit this card", "none of its providers is known to work with it"}},
    {[](const ScoreInputs& it) -> Penalty { return it.interface_preference; },
     {"another interface was preferred", "the settings prefer another interface"}},
    {[](const ScoreInputs& it) -> Penalty { return !it.traits.loopback; },
     {"one node needs only loopback", "a job on one node needs only loopback"}},
    {[](const ScoreInputs& it) -> Penalty {
         return it.fit == plan::Fit::datagrams || it.fit == plan::Fit::kernel;
     },
     {"no RDMA", "it offers no RDMA"}},
    {[](const ScoreInputs& it) -> Penalty { return it.fit == plan::Fit::rdma; },
     {"not the card's own provider", "only a generic RDMA provider runs on it"}},
    {[](const ScoreInputs& it) -> Penalty { return it.traits.tunnel; },
     {"a tunnel", "it is a tunnel or a bridge"}},
    {[](const ScoreInputs& it) -> Penalty { return it.traits.unconfigured && it.fit >= plan::Fit::kernel; },
     {"only link-local addresses", "it has only link-local addresses"}},
    {[](const ScoreInputs& it) -> Penalty { return it.is_spare; }, no_address},
    {[](const ScoreInputs& it) -> Penalty {
         return -speed_of(it) * (it.traits.management ? 1 : management_handicap);
     },
     {"slower", "it is slower"},
     true},
    {[](const ScoreInputs& it) -> Penalty { return it.traits.management; },
     {"the management network", "it is the management network"}},
    {[](const ScoreInputs& it) -> Penalty { // RDMA does not use the netdev's MTU, so this comes before that
         return -Penalty(it.fit <= plan::Fit::rdma && !it.has_fault ? it.members : it.nodes);
     },
     fewer_nics},
    {[](const ScoreInputs& it) -> Penalty { return it.traits.unconfigured; }, no_address},
    {[](const ScoreInputs& it) -> Penalty { return -Penalty{it.traits.mtu}; },
     {"a smaller MTU", "its MTU is smaller"}},
    {[](const ScoreInputs& it) -> Penalty { return !it.traits.fabric_name; },
     {"not named like a fabric", "it is not named like a fabric, as ib0 and hsn0 are"}},
    {[](const ScoreInputs& it) -> Penalty { return it.has_fault; }, {"it does not work", "it does not work"}},
    {[](const ScoreInputs& it) -> Penalty { return it.exceeds_nic; },
     {"too few queue pairs", "it has too few queue pairs for this job"}},
    {[](const ScoreInputs& it) -> Penalty { return -Penalty(it.members); }, fewer_nics},
    {[](const ScoreInputs& it) -> Penalty { return !it.one_subnet; },
     {"no common subnet", "its addresses are not in one subnet"}},
    {[](const ScoreInputs& it) -> Penalty { return it.provider_order; },
     {"a heavier provider", "its provider has more overhead"}},
};

} // namespace

bool is_eligible(const plan::Interface& interface, bool spans_nodes)
{
    // A bridge whose only way out is a veth looks private. A user who names it exactly may know better.
    const bool stays_inside = interface.medium == plan::Medium::loopback ||
                              (interface.medium == plan::Medium::private_bridge && !interface.match.named);
    return interface.match.verdict == plan::Verdict::allowed &&
           interface.state != plan::LinkState::enslaved && !(spans_nodes && stays_inside);
}

bool is_configured(const plan::Interface& interface)
{
    return !std::ranges::all_of(interface.addresses, &IpAddress::is_link_local);
}

std::string describe(plan::LinkState state)
{
    switch (state) {
    case plan::LinkState::down:
        return "is down";
    case plan::LinkState::unplugged:
        return "has no carrier";
    case plan::LinkState::unmanaged:
        return "has a link that no subnet manager has activated";
    case plan::LinkState::enslaved:
        return "is a port of a bond or a bridge";
    case plan::LinkState::up:
        break;
    }
    return "is up";
}

InterfaceTraits InterfaceTraits::of(const plan::Interface& interface)
{
    return {
        .unlisted = interface.match.preference == plan::PolicyMatch::unlisted,
        .loopback = interface.medium == plan::Medium::loopback,
        .tunnel =
            interface.medium == plan::Medium::tunnel || interface.medium == plan::Medium::private_bridge,
        .unconfigured = !is_configured(interface),
        .management = interface.management,
        .fabric_name = interface.medium == plan::Medium::infiniband || interface.name.starts_with("ib") ||
                       interface.name.starts_with("hsn"),
        .rdma = interface.device ? interface.device->kind : plan::Rdma::none,
        .speed = interface.speed,
        .mtu = interface.mtu,
    };
}

void InterfaceTraits::lower_to(const InterfaceTraits& other)
{
    tunnel |= other.tunnel;
    unconfigured |= other.unconfigured;
    management |= other.management;
    fabric_name &= other.fabric_name;
    speed = speed == 0 || other.speed == 0 ? std::max(speed, other.speed) : std::min(speed, other.speed);
    mtu = std::min(mtu, other.mtu);
}

bool is_spare_beside(const InterfaceTraits& traits, std::size_t nics, const InterfaceTraits& other,
                     std::size_t other_nics)
{
    const bool is_ethernet = traits.rdma == plan::Rdma::roce || traits.rdma == plan::Rdma::iwarp;
    return is_ethernet && traits.unconfigured && other.rdma != plan::Rdma::none && !other.unconfigured &&
           std::pair(traits.speed, nics) <= std::pair(other.speed, other_nics);
}

Score score(const ScoreInputs& inputs)
{
    Score penalties;
    for (const Rule& rule : rules) {
        penalties.push_back(rule.penalty(inputs));
    }
    return penalties;
}

RankReason why_ranked_lower(const Score& loser, const Score& winner)
{
    const std::size_t rule = std::ranges::mismatch(loser, winner).in1 - loser.begin();
    if (rule == loser.size()) {
        return {"no better", "it is no better than the chosen one"};
    }
    // The speed rule includes the management network's handicap. The next rule shows whether that applied.
    const bool is_handicapped = rules[rule].is_speed && loser[rule + 1] > winner[rule + 1];
    return rules[is_handicapped ? rule + 1 : rule].reason;
}

} // namespace moor::planner
