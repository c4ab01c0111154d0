// A job that a process starts for itself alone, with a hub and an agent.
#pragma once

#include "boot/membership.hpp"
#include "boot/step.hpp"

namespace moor::boot {

// A job that has more `reach` serves only to find a network for a process of another job. Its failure is an
// Error, and not the end of the process.
std::unique_ptr<Membership> start_own_job(const Wishes& wishes,
                                          Lineage::Reach reach = Lineage::Reach::own_job);

} // namespace moor::boot
