#include "plan/merit.hpp"

namespace moor::plan {
namespace {

// Virtual NICs often report no speed.
constexpr std::int64_t assumed_speed = 1000;

// The management network wins only if it is more than this many times as fast as the other. Otherwise a
// node whose one real NIC carries the default route would send its messages over a service port.
constexpr std::int64_t management_handicap = 4;

struct Rule {
    std::int64_t (*penalty)(const Contender&);
    const char* complaint;
};

std::int64_t speed_of(const Contender& contender)
{
    return contender.merit.speed != 0 ? contender.merit.speed : assumed_speed;
}

using Penalty = std::int64_t;

constexpr Rule rules[] = {
    {[](const Contender& it) -> Penalty { return it.provider_preference; }, "another provider was preferred"},
    {[](const Contender& it) -> Penalty { return it.fit == Fit::last_resort; }, "a provider of last resort"},
    {[](const Contender& it) -> Penalty { return it.fit == Fit::doubtful; },
     "the provider is not known to suit this card"},
    {[](const Contender& it) -> Penalty { return it.interface_preference; },
     "another interface was preferred"},
    {[](const Contender& it) -> Penalty { return !it.merit.loopback; }, "one node needs only loopback"},
    {[](const Contender& it) -> Penalty { return it.fit == Fit::kernel; }, "no RDMA"},
    {[](const Contender& it) -> Penalty { return it.fit == Fit::rdma; }, "not the card's own provider"},
    {[](const Contender& it) -> Penalty { return it.merit.tunnel; }, "a tunnel"},
    {[](const Contender& it) -> Penalty { return it.merit.unconfigured && it.fit >= Fit::kernel; },
     "only link-local addresses"},
    {[](const Contender& it) { return -speed_of(it) * (it.merit.management ? 1 : management_handicap); },
     nullptr},
    {[](const Contender& it) -> Penalty { return it.merit.management; }, "the management network"},
    {[](const Contender& it) { return -Penalty{it.merit.mtu}; }, "a smaller MTU"},
    {[](const Contender& it) -> Penalty { return !it.merit.fabric_name; }, "not named like a fabric"},
    {[](const Contender& it) -> Penalty { return it.flawed; }, "it does not work"},
    {[](const Contender& it) { return -Penalty(it.members); }, "fewer NICs"},
    {[](const Contender& it) -> Penalty { return !it.one_subnet; }, "no common subnet"},
    {[](const Contender& it) -> Penalty { return it.provider_order; }, "a heavier provider"},
};

} // namespace

bool is_eligible(const Interface& interface, bool spans_nodes)
{
    // A bridge whose only way out is a veth looks private. Whoever names it may know better.
    const bool stays_inside = interface.medium == Medium::loopback ||
                              (interface.medium == Medium::private_bridge && !interface.standing.named);
    return interface.standing.verdict == Verdict::allowed && interface.state != LinkState::enslaved &&
           !(spans_nodes && stays_inside);
}

bool is_configured(const Interface& interface)
{
    return !std::ranges::all_of(interface.addresses, &IpAddress::is_link_local);
}

std::string describe(LinkState state)
{
    switch (state) {
    case LinkState::down:
        return "is down";
    case LinkState::unplugged:
        return "has no carrier";
    case LinkState::unmanaged:
        return "has a link that no subnet manager has activated";
    case LinkState::enslaved:
        return "is a port of a bond or a bridge";
    case LinkState::up:
        break;
    }
    return "is up";
}

Merit Merit::of(const Interface& interface)
{
    return {
        .unlisted = interface.standing.preference == Standing::unlisted,
        .loopback = interface.medium == Medium::loopback,
        .tunnel = interface.medium == Medium::tunnel || interface.medium == Medium::private_bridge,
        .unconfigured = !is_configured(interface),
        .management = interface.management,
        .fabric_name = interface.medium == Medium::infiniband || interface.name.starts_with("ib") ||
                       interface.name.starts_with("hsn"),
        .rdma = interface.device ? interface.device->kind : Rdma::none,
        .speed = interface.speed,
        .mtu = interface.mtu,
    };
}

void Merit::lower_to(const Merit& other)
{
    tunnel |= other.tunnel;
    unconfigured |= other.unconfigured;
    management |= other.management;
    fabric_name &= other.fabric_name;
    speed = speed == 0 || other.speed == 0 ? std::max(speed, other.speed) : std::min(speed, other.speed);
    mtu = std::min(mtu, other.mtu);
}

Score score(const Contender& contender)
{
    Score penalties;
    for (const Rule& rule : rules) {
        penalties.push_back(rule.penalty(contender));
    }
    return penalties;
}

std::string merit_lacked(const Score& loser, const Score& winner)
{
    std::size_t rule = std::ranges::mismatch(loser, winner).in1 - loser.begin();
    if (rule == loser.size()) {
        return "no better";
    }
    // The rule on speed takes the management network into account, and the next tells if it did.
    if (rules[rule].complaint == nullptr && loser[rule + 1] <= winner[rule + 1]) {
        return "slower";
    }
    return rules[rules[rule].complaint == nullptr ? rule + 1 : rule].complaint;
}

} // namespace moor::plan
