// Changes to this process's environment, for a library that does not own the process.
//
// setenv and unsetenv move or free the list while another thread may be reading it in getenv. These functions
// put a new list in its place, and the old one stays valid.
#pragma once

#include <string_view>

namespace moor {

void set_own_variable(std::string_view name, std::string_view value);
void unset_own_variable(std::string_view name);

// Sets a default that suits only this process, unless the variable has a value. A second variable marks it,
// so that no process which inherits it takes it for the user's.
void set_private_default(std::string_view name, std::string_view value);
void unset_private_defaults();

// Whether this NAME=VALUE entry of the environment is such a default, or its mark.
bool is_private_default(std::string_view entry);

} // namespace moor
