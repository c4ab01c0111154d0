// The rails that a job has beside the network that it proved first.
#include "planner/network_choice.hpp"
#include "planner/score.hpp"

namespace moor::planner {
namespace {

constexpr std::size_t most_spares = max_rails - 1;

// Each endpoint costs a rank memory, and a connection for each peer.
constexpr std::size_t widest_stripe = 4;

// A move closes endpoints and opens them again at the same addresses, which peers under ofi_rxd never notice.
bool can_reopen(const Candidate& candidate)
{
    return plan::fit_of(candidate.provider, {}) != plan::Fit::last_resort;
}

bool overlap(const plan::Job& job, const Network& one, const Network& spare)
{
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        if (std::ranges::count(one.members_on(node), spare.members[node].interface,
                               &NetworkMember::interface) > 0) {
            return true;
        }
    }
    return false;
}

bool is_as_good(const plan::Job& job, const Network& first, const Network& spare)
{
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        const plan::NodeRecord& record = job.nodes[node];
        if (InterfaceTraits::of(first.members_on(node)[0].interface_in(record)) !=
            InterfaceTraits::of(spare.members[node].interface_in(record))) {
            return false;
        }
    }
    return true;
}

// Striping is faster only where the ranks are too few to fill the lanes with one each.
std::uint8_t width_of(const plan::Job& job, const Network& network)
{
    std::optional<std::size_t> width;
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        if (const std::size_t lanes = network.members_on(node).size(); lanes > 1) {
            std::size_t ranks = 0;
            for (const PortRange& range : job.nodes[node].ports) {
                ranks += range.size();
            }
            width =
                std::min(width.value_or(widest_stripe), 1 + (lanes - 1) / std::max<std::size_t>(ranks, 1));
        }
    }
    return width.value_or(1);
}

} // namespace

// A spare has one NIC on each node, which no other rail uses, and addresses that the plan can give.
void NetworkChoice::choose_rails()
{
    const Candidate& first = *current();
    const Network& network = network_of(first);
    if (job_.nodes.size() < 2 || !can_reopen(first)) {
        return;
    }
    for (std::size_t index = current_ + 1; index < ranking_.candidates.size(); ++index) {
        const Candidate& candidate = ranking_.candidates[index];
        const Network& spare = network_of(candidate);
        const auto overlaps = [&](std::size_t other) {
            return overlap(job_, network_of(ranking_.candidates[other]), spare);
        };
        if (secondary_.size() == most_spares || candidate.known_fault || candidate.opaque ||
            !can_reopen(candidate) || spare.members.size() != job_.nodes.size() || overlaps(current_) ||
            std::ranges::any_of(secondary_, overlaps) || round_against(candidate)) {
            continue;
        }
        const bool is_active = candidate.provider == first.provider && is_as_good(job_, network, spare);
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
