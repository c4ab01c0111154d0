// Makes libfabric behave the same in a rank as in the prober that tested the network for it.
#pragma once

#include "os/environment.hpp"

#include <string>
#include <utility>
#include <vector>

namespace moor::client {

// This rank's environment, for the prober to take on.
os::Environment environment_for_prober();

// While it exists, libfabric's filter variables, such as FI_PROVIDER, are unset. They could exclude the
// network that the plan has chosen.
class HiddenFilters {
public:
    HiddenFilters();
    HiddenFilters(const HiddenFilters&) = delete;
    ~HiddenFilters();

private:
    std::vector<std::pair<const char*, std::string>> values_;
};

} // namespace moor::client
