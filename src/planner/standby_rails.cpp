// Chooses a job's secondary rails, active and standby, and the number of NICs that a rank stripes over.
#include "planner/network_choice.hpp"
#include "planner/nic_capacity.hpp"
#include "planner/score.hpp"

namespace moor::planner {
namespace {

constexpr std::size_t max_secondary_rails = max_rails - 1;

// Each endpoint costs a rank memory, and a connection for each peer.
constexpr std::size_t max_stripe_width = 4;

// Failover closes endpoints and reopens them at the same addresses, and peers under ofi_rxd never notice
// that.
bool can_reopen(const Candidate& candidate)
{
    return plan::fit_of(candidate.provider, {}) != plan::Fit::last_resort;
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
        if (InterfaceTraits::of(first.members_on(node)[0].interface_in(record)) !=
            InterfaceTraits::of(secondary.members[node].interface_in(record))) {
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

// A secondary rail has exactly one NIC on each node, which no other rail uses. Its addresses must not be
// opaque, so that they can be computed from the plan.
void NetworkChoice::choose_rails()
{
    const Candidate& first = *current();
    const Network& network = network_of(first);
    if (job_.nodes.size() < 2 || !can_reopen(first)) {
        return;
    }
    for (std::size_t index = current_ + 1; index < ranking_.candidates.size(); ++index) {
        const Candidate& candidate = ranking_.candidates[index];
        const Network& secondary = network_of(candidate);
        const auto overlaps = [&](std::size_t other) {
            return overlap(job_, network_of(ranking_.candidates[other]), secondary);
        };
        if (secondary_.size() == max_secondary_rails || candidate.known_fault || candidate.opaque ||
            !can_reopen(candidate) || secondary.members.size() != job_.nodes.size() || overlaps(current_) ||
            std::ranges::any_of(secondary_, overlaps) || round_that_rules_out(candidate) ||
            !holds_same_queues(job_, network, secondary, candidate.provider)) {
            continue;
        }
        const bool is_active = candidate.provider == first.provider && is_as_good(job_, network, secondary);
        if (is_active || job_.policy.fallback) {
            secondary_.push_back(index);
            rails_.secondary.push_back({candidate.provider, is_active});
        }
    }
    if (!first.opaque) {
        rails_.width = width_of(job_, network);
    }
    rails_.can_fail_over =
        !secondary_.empty() || (!first.opaque && network.members.size() > job_.nodes.size());
}

const Candidate& NetworkChoice::rail(std::size_t number) const
{
    return ranking_.candidates.at(number == 0 ? current_ : secondary_.at(number - 1));
}

} // namespace moor::planner
