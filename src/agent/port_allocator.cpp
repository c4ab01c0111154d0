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

void PortAllocator::allocate(plan::NodeRecord& record, const plan::Policy& policy,
                             const plan::Inventory& inventory)
{
    addresses_.clear();
    for (const plan::Interface& interface : inventory.interfaces) {
        if (interface.match.verdict == plan::Verdict::allowed) {
            addresses_.insert(addresses_.end(), interface.addresses.begin(), interface.addresses.end());
        }
    }

    const std::size_t ranks = config_.ranks.size();
    const Ports ranges = ranges_for(policy, config_.environment);
    if (ranges != ranges_ || ports_.size() <= ranks) {
        ranges_ = ranges;
        second_probe_port_ = 0;
        ports_ = locks_.emplace(ranges).lock_all(ranks + 1, free_port_test());
    }
    if (ports_.size() <= ranks) {
        record.error = fmt::format(
            "the job needs {} ports, one for each of {} and one for probes, and {} has only {} free\n"
            "  try: a range that is wide enough for all the steps that share a node",
            ranks + 1, quantity(ranks, "rank"),
            policy.ports ? policy.ports_origin : "the range " + os::default_ports.text(), ports_.size());
        return;
    }
    for (std::size_t local_rank = 0; local_rank < ranks; local_rank++) {
        append(record.ports, ports_[local_rank]);
    }
    record.probe_port = probe_port();
}

// If no port is left, this falls back on the heartbeats' port. Opening the endpoint may then fail, but that
// puts no blame on any path.
std::uint16_t PortAllocator::second_probe_port()
{
    if (second_probe_port_ == 0) {
        second_probe_port_ = allocate_extra();
    }
    return second_probe_port_ != 0 ? second_probe_port_ : probe_port();
}

std::uint16_t PortAllocator::allocate_extra()
{
    return locks_ ? locks_->lock_next(free_port_test()) : 0;
}

os::PortLocks::Test PortAllocator::free_port_test() const
{
    return [this](std::uint16_t port) { return os::is_port_free(port, addresses_); };
}

} // namespace moor::agent
