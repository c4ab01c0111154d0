// Builds a node's record from its survey and libfabric's provider list, and applies the policy to it.
#pragma once

#include "plan/node_record.hpp"
#include "plan/policy.hpp"

namespace moor::planner {

// `entries` is empty for a job that needs no network. The policy's first error, if any, becomes the record's.
plan::NodeRecord make_record(const plan::Inventory& inventory, std::span<const plan::ProviderEntry> entries,
                             const plan::Policy& policy, std::span<const plan::TaskBinding> tasks);

// Sets the `match` of each interface and provider stack. Calling it again with another policy shows what
// that policy would have done.
void apply_policy(plan::NodeRecord& record, const plan::Policy& policy);

// Sets the `match` of each interface, which ranking and NIC assignment rely on.
void apply_policy(std::vector<plan::Interface>& interfaces, const plan::Policy& policy);

} // namespace moor::planner
