// Prints messages to the user.
#pragma once

#include <string_view>

namespace moor {

// Prints "moor: TEXT" to standard error in one write, so that ranks do not interleave.
// Control characters are shown as escapes; see printable_message.
void report(std::string_view text) noexcept;

} // namespace moor
