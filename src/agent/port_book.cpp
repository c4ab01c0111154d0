#include "agent/port_book.hpp"

#include "base/error.hpp"
#include "boot/allocation.hpp"
#include "plan/names.hpp"

namespace moor::agent {
namespace {

plan::Ports ranges_for(const plan::Policy& policy, const boot::Environment& environment)
{
    if (policy.ports) {
        return {*policy.ports};
    }
    const auto step = boot::Allocation::in(environment).step;
    plan::Ports ranges = step ? step->reserved_ports : plan::Ports{};
    ranges.push_back(boot::default_ports);
    return ranges;
}

} // namespace

void PortBook::provide(plan::NodeRecord& record, const plan::Policy& policy, const plan::Inventory& inventory)
{
    addresses_.clear();
    for (const plan::Interface& interface : inventory.interfaces) {
        if (interface.standing.verdict == plan::Verdict::allowed) {
            addresses_.insert(addresses_.end(), interface.addresses.begin(), interface.addresses.end());
        }
    }

    const std::size_t ranks = brief_.ranks.size();
    const plan::Ports ranges = ranges_for(policy, brief_.environment);
    if (ranges != ranges_ || ports_.size() <= ranks) {
        ranges_ = ranges;
        second_probe_port_ = 0;
        ports_ = claims_.emplace(ranges).claim_all(ranks + 1, test());
    }
    if (ports_.size() <= ranks) {
        record.error = fmt::format(
            "the job needs {} ports, one for each of {} and one for probes, and {} has only {} free\n"
            "  try: a range that is wide enough for all the steps that share a node",
            ranks + 1, plan::quantity(ranks, "rank"),
            policy.ports ? policy.ports_origin : "the range " + boot::default_ports.text(), ports_.size());
        return;
    }
    for (std::size_t local = 0; local < ranks; local++) {
        plan::append(record.ports, ports_[local]);
    }
    record.probe_port = probe_port();
}

// With none left it gives the heartbeats' own: an endpoint that fails to open accuses nobody.
std::uint16_t PortBook::second_probe_port()
{
    if (second_probe_port_ == 0) {
        second_probe_port_ = another();
    }
    return second_probe_port_ != 0 ? second_probe_port_ : probe_port();
}

std::uint16_t PortBook::another()
{
    return claims_ ? claims_->claim(test()) : 0;
}

boot::PortClaims::Test PortBook::test() const
{
    return [this](std::uint16_t port) { return boot::is_free(port, addresses_); };
}

} // namespace moor::agent
