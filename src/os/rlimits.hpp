// Resource limits, which a rank hands on to its probers and to the jobs that it spawns.
#pragma once

#include <cstdint>
#include <span>

namespace moor::os {

struct ResourceLimit {
    int resource = 0;
    std::uint64_t soft = 0;
    std::uint64_t hard = 0;

    void fields(auto& visit) { visit.all(resource, soft, hard); }
};

ResourceLimit own_limit(int resource);

// As far as this process's hard limits allow.
void apply_limits(std::span<const ResourceLimit> limits);

// The hub and the agent hold a few descriptors for each node or rank.
void raise_descriptor_limit();

} // namespace moor::os
