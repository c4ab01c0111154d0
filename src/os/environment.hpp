// A copy of an environment, which can be edited and sent to another process.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::os {

// NAME=VALUE entries.
using Environment = std::vector<std::string>;

Environment copy_environment(const char* const* entries);
Environment own_environment(); // without the private defaults; see util/safe_setenv.hpp
std::optional<std::string> get_variable(const Environment& environment, std::string_view name);
void set_variable(Environment& environment, std::string_view name, std::string_view value);
void set_variables(Environment& environment, const Environment& entries);
void unset_variable(Environment& environment, std::string_view name);

// Whether the entry describes the host or the login session, and so is meaningless on another host.
bool is_login_variable(const std::string& entry);

// These match the variable's name against glob patterns, such as "PMI_*".
bool name_matches(const std::string& entry, std::initializer_list<const char*> patterns);
void unset_variables(Environment& environment, std::initializer_list<const char*> patterns);

} // namespace moor::os
