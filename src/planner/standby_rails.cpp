// Chooses a job's secondary rails, active and standby, and the number of NICs that a rank stripes over.
#include "planner/network_choice.hpp"
#include "planner/nic_capacity.hpp"
#include "planner/score.hpp"

namespace moor::planner {
namespace {

constexpr std::size_t max_secondary_rails = max_rails - 1;

// Each endpoint costs a rank memory, and a connection for each peer.
constexpr std::size_t max_stripe_width = 4;

bool can_reopen(const Candidate& candidate)
{
    return plan::can_repair_paths(candidate.provider);
}

bool overlap(const plan::Job& job, const Network& one, const Network& secondary)
{
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        if (std::ranges::count(one.members_on(node), secondary.members[node].interface,
                               &NetworkMember::interface) > 0) {
            return true;
        }
    }
    return false;
}

bool is_as_good(const plan::Job& job, const Network& first, const Network& secondary)
{
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        const plan::NodeRecord& record = job.nodes[node];
        const plan::Interface& interface = secondary.members[node].interface_in(record);
        const InterfaceTraits best = InterfaceTraits::of(first.members_on(node)[0].interface_in(record));
        InterfaceTraits traits = InterfaceTraits::of(interface);
        if (interface.state != plan::LinkState::up) { // it reports no speed, or not the one that it will have
            traits.speed = best.speed;
        }
        if (traits != best) {
            return false;
        }
    }
    return true;
}

// Striping is faster only if a node has fewer ranks than NICs.
std::uint8_t width_of(const plan::Job& job, const Network& network)
{
    std::optional<std::size_t> width;
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        if (const std::size_t nics = network.members_on(node).size(); nics > 1) {
            std::size_t ranks = 0;
            for (const PortRange& range : job.nodes[node].ports) {
                ranks += range.size();
            }
            width =
                std::min(width.value_or(max_stripe_width), 1 + (nics - 1) / std::max<std::size_t>(ranks, 1));
        }
    }
    return width.value_or(1);
}

} // namespace

// The networks that work get their NICs first, and those that were dead at the start get what is left.
void NetworkChoice::choose_rails()
{
    const Candidate& first = *current();
    const Network& network = network_of(first);
    if (!job_.spans_nodes() || !can_reopen(first)) {
        return;
    }
    for (const bool takes_dead : {false, true}) {
        for (std::size_t index = takes_dead ? 0 : current_ + 1; index < ranking_.candidates.size(); ++index) {
            const Candidate& candidate = ranking_.candidates[index];
            if (!fits_beside_rails(candidate) || !(job_.policy.fallback || role_of(index).is_active)) {
                continue;
            }
            if (takes_dead ? may_come_to_work(candidate)
                           : !candidate.known_fault && !round_that_rules_out(candidate)) {
                secondary_.push_back(index);
            }
        }
    }
    std::ranges::sort(secondary_);
    for (const std::size_t index : secondary_) {
        rails_.secondary.push_back(role_of(index));
    }
    if (!first.opaque) {
        rails_.width = width_of(job_, network);
    }
    rails_.can_fail_over =
        !secondary_.empty() || (!first.opaque && network.members.size() > job_.nodes.size());
}

// A secondary rail has exactly one NIC on each node, which no other rail uses. Its addresses must not be
// opaque, so that they can be computed from the plan.
bool NetworkChoice::fits_beside_rails(const Candidate& candidate) const
{
    const Network& network = network_of(candidate);
    const auto overlaps = [&](std::size_t other) {
        return overlap(job_, network_of(ranking_.candidates[other]), network);
    };
    return secondary_.size() < max_secondary_rails && !candidate.opaque && can_reopen(candidate) &&
           network.members.size() == job_.nodes.size() && !overlaps(current_) &&
           std::ranges::none_of(secondary_, overlaps) &&
           holds_same_queues(job_, network_of(*current()), network, candidate.provider);
}

// A link may come up and a path may be mended. A provider that could not open an endpoint would only fail or
// crash again, and an address that a NIC gets later cannot be in the plan.
bool NetworkChoice::may_come_to_work(const Candidate& candidate) const
{
    if (candidate.known_fault) {
        return candidate.obstacle == Obstacle::link_down &&
               std::ranges::count(network_of(candidate).members, NetworkMember::no_address,
                                  &NetworkMember::address) == 0;
    }
    const std::optional<std::size_t> round = round_that_rules_out(candidate);
    return round && std::ranges::none_of(job_.rounds[*round].votes,
                                         [](const plan::Vote& vote) { return vote.trial.has_value(); });
}

plan::Rails::Secondary NetworkChoice::role_of(std::size_t index) const
{
    const Candidate& candidate = ranking_.candidates[index];
    const bool is_active =
        candidate.provider == provider() && is_as_good(job_, network_of(*current()), network_of(candidate));
    return {candidate.provider, is_active, !is_active && index < current_};
}

bool NetworkChoice::was_dead_at_start(std::size_t number) const
{
    return number != 0 && (rail(number).known_fault || round_that_rules_out(rail(number)));
}

std::size_t NetworkChoice::nic_count(std::size_t number, NodeId node) const
{
    return network_of(rail(number)).members_on(plan::index_of(node)).size();
}

const Candidate& NetworkChoice::rail(std::size_t number) const
{
    return ranking_.candidates.at(number == 0 ? current_ : secondary_.at(number - 1));
}

} // namespace moor::planner
