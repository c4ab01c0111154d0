// The environment variables that must be the same for all ranks, and the check that they are.
#pragma once

#include "util/ids.hpp"
#include "util/settings.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::plan {

// NAME=VALUE entries.
using Variables = std::vector<std::string>;

// Returns Moor's settings of that scope or a wider one, if they are not at their defaults. The values are
// normalized, so that "yes" and "on" compare equal.
Variables shared_moor_settings(const Variables& environment, settings::Scope scope);

// The same for the libfabric variables that `provider` reads. With no provider, it covers all providers.
Variables shared_fabric_settings(const Variables& environment, std::optional<std::string_view> provider);

// One rank's values.
struct SharedSettings {
    Rank rank = 0;
    std::string node_name = {};
    Variables values = {};

    void fields(auto& visit) { visit.all(rank, node_name, values); }
};

// A message that names a variable in which the two differ, and both ranks. None if they agree.
std::optional<std::string> find_difference(const SharedSettings& one, const SharedSettings& other);

} // namespace moor::plan
