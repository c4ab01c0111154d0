// A process's environment as a value, which can be changed and sent elsewhere.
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
Environment own_environment(); // without what Moor has proposed for this process alone
std::optional<std::string> get_variable(const Environment& environment, std::string_view name);
void set_variable(Environment& environment, std::string_view name, std::string_view value);
void set_variables(Environment& environment, const Environment& entries);
void unset_variable(Environment& environment, std::string_view name);

// Whether the entry is about the host or the login on it, and so means nothing on another.
bool is_login_variable(const std::string& entry);

// These take a shell's patterns for names, such as "PMI_*".
bool name_matches(const std::string& entry, std::initializer_list<const char*> patterns);
void unset_variables(Environment& environment, std::initializer_list<const char*> patterns);

} // namespace moor::os
