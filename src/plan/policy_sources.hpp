// Collects the values of the policy's settings from the launcher's options, the environment and
// plugstack.conf. The values are cleaned up here, and interpreted in policy.cpp.
#pragma once

#include "plan/policy_table.hpp"

#include <map>

namespace moor::plan {

// By the name of the setting in policy_table().
using SettingValues = std::map<std::string, std::string>;

SettingValues read_options(const PolicySources& sources);

// These two record unknown and misspelt names in the policy's notes and warnings. An empty variable counts
// as unset.
SettingValues read_variables(Policy& policy, const std::vector<std::string>& environment);
SettingValues read_site_arguments(Policy& policy, const std::vector<std::string>& arguments);

// How a message quotes a setting: "MOOR_IFACE=ib0", or "iface=ib0 in plugstack.conf".
std::string as_typed(const std::string& name, const std::string& value, SettingSource source);

} // namespace moor::plan
