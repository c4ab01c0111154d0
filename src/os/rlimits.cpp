#include "os/rlimits.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace moor::os {

ResourceLimit own_limit(int resource)
{
    rlimit limit = {};
    getrlimit(resource, &limit);
    return {resource, limit.rlim_cur, limit.rlim_max};
}

void apply_limits(std::span<const ResourceLimit> limits)
{
    for (const ResourceLimit& wanted : limits) {
        const std::uint64_t hard = std::min(own_limit(wanted.resource).hard, wanted.hard);
        const rlimit limit = {std::min(hard, wanted.soft), hard};
        setrlimit(wanted.resource, &limit);
    }
}

std::uint64_t raise_descriptor_limit(std::uint64_t need)
{
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < need) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return limit.rlim_cur;
}

} // namespace moor::os
