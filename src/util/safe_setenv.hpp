// Replacements for setenv and unsetenv that are safe while another thread calls getenv.
//
// The C library's functions move or free `environ` while another thread may be reading it. These functions
// install a new array, and the old one stays valid.
#pragma once

#include <string_view>

namespace moor {

void set_own_variable(std::string_view name, std::string_view value);
void unset_own_variable(std::string_view name);

// Sets a variable that is unset, to a value that suits only this process. A second variable marks it, so that
// a process which inherits it does not take it for the user's choice.
void set_private_default(std::string_view name, std::string_view value);
void unset_private_defaults();

// Whether this NAME=VALUE entry of the environment is a private default, or the mark of one.
bool is_private_default(std::string_view entry);

} // namespace moor
