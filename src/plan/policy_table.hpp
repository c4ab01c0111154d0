// The table of every option, variable and plugstack.conf argument that the policy is read from, including
// those of other MPIs.
#pragma once

#include "plan/policy.hpp"
#include "util/error.hpp"

#include <span>

namespace moor::plan {

// A launcher's option, a MOOR_ variable, a variable of another MPI or of libfabric, or plugstack.conf.
enum class SettingSource { option, setting, foreign, site };

// The part of the policy that a setting decides. Several settings may have the same purpose.
enum class SettingPurpose { providers, provider_path, interfaces, deny, ports, fallback, bind, shm, explain };

// Thrown for a setting that is well formed but asks nothing of Moor.
struct IrrelevantSetting : Error {
    using Error::Error;
};

struct PolicySetting {
    SettingSource source;
    const char* name;
    SettingPurpose purpose;

    // Converts another MPI's value to Moor's syntax. It may read the settings that have been applied so far.
    // An empty result means that the setting is honoured but decides nothing. It may throw IrrelevantSetting.
    std::string (*translate)(const std::string& value, const Policy& policy) = nullptr;
};

// Among settings with the same purpose, an earlier one takes precedence.
std::span<const PolicySetting> policy_table();

} // namespace moor::plan
