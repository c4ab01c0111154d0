#include "agent/port_allocator.hpp"

#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

namespace moor::agent {
namespace {

Ports ranges_for(const plan::Policy& policy, const os::Environment& environment)
{
    if (policy.ports) {
        return {*policy.ports};
    }
    const auto step = slurm::Allocation::from(environment).step;
    Ports ranges = step ? step->reserved_ports : Ports{};
    ranges.push_back(os::default_ports);
    return ranges;
}

} // namespace

void PortAllocator::provide(plan::NodeRecord& record, const plan::Policy& policy,
                            const plan::Inventory& inventory)
{
    addresses_.clear();
    for (const plan::Interface& interface : inventory.interfaces) {
        if (interface.match.verdict == plan::Verdict::allowed) {
            addresses_.insert(addresses_.end(), interface.addresses.begin(), interface.addresses.end());
        }
    }

    const std::size_t ranks = brief_.ranks.size();
    const Ports ranges = ranges_for(policy, brief_.environment);
    if (ranges != ranges_ || ports_.size() <= ranks) {
        ranges_ = ranges;
        second_probe_port_ = 0;
        ports_ = claims_.emplace(ranges).lock_all(ranks + 1, test());
    }
    if (ports_.size() <= ranks) {
        record.error = fmt::format(
            "the job needs {} ports, one for each of {} and one for probes, and {} has only {} free\n"
            "  try: a range that is wide enough for all the steps that share a node",
            ranks + 1, quantity(ranks, "rank"),
            policy.ports ? policy.ports_origin : "the range " + os::default_ports.text(), ports_.size());
        return;
    }
    for (std::size_t local = 0; local < ranks; local++) {
        append(record.ports, ports_[local]);
    }
    record.probe_port = probe_port();
}

// With none left it gives the heartbeats' own: an endpoint that fails to open accuses nobody.
std::uint16_t PortAllocator::second_probe_port()
{
    if (second_probe_port_ == 0) {
        second_probe_port_ = another();
    }
    return second_probe_port_ != 0 ? second_probe_port_ : probe_port();
}

std::uint16_t PortAllocator::another()
{
    return claims_ ? claims_->lock_next(test()) : 0;
}

os::PortLocks::Test PortAllocator::test() const
{
    return [this](std::uint16_t port) { return os::is_port_free(port, addresses_); };
}

} // namespace moor::agent
