// Resource limits. A rank passes its own on to its probers and to the jobs that it spawns.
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

// Sets the limits, capped by this process's hard limits.
void apply_limits(std::span<const ResourceLimit> limits);

// Raises the soft limit on descriptors to the hard limit, if it is below `need`. Returns the soft limit.
std::uint64_t raise_descriptor_limit(std::uint64_t need = UINT64_MAX);

} // namespace moor::os
