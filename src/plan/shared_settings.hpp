// The variables in which ranks must not differ, and the check that they do not.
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

// Both give the variables that are not at their defaults, with each value in one spelling.
// The first gives Moor's own of that scope or a wider one.
Variables shared_moor_settings(const Variables& environment, settings::Scope scope);

// These are libfabric's, for the provider or, with none, for all that a job might come to use.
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
