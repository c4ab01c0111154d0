// Finds the interfaces that each of libfabric's domains stands for.
#pragma once

#include "plan/node_record.hpp"

namespace moor::planner {

// Appends the NICs that only libfabric lists. A container may be given one without its entries in sysfs.
void add_unsurveyed_nics(std::vector<plan::Interface>& interfaces,
                         std::span<const plan::ProviderEntry> entries);

// Sets the record's stacks, and gives its interfaces what the entries say about their devices.
void add_stacks(plan::NodeRecord& record, std::span<const plan::ProviderEntry> entries);

// Matches the domains of a stored record again, since an earlier release may have tied them to no NIC or to
// the wrong one. It changes nothing in a record that this release made.
void rematch_domains(plan::NodeRecord& record);

} // namespace moor::planner
