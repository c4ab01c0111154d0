// A compiled copy of fmt, for the programs and plugins that link the C++ runtime statically (see LEAN_LIBS).
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace moor {

// Taking an inline function's address makes the compiler emit it, for the files that saw only its
// declaration.
[[gnu::used]] const auto formats_to_string =
    static_cast<std::string (*)(fmt::string_view, fmt::format_args)>(fmt::vformat);
[[gnu::used]] const auto prints = static_cast<void (*)(fmt::string_view, fmt::format_args)>(fmt::vprint);
[[gnu::used]] const auto prints_to_file =
    static_cast<void (*)(std::FILE*, fmt::string_view, fmt::format_args)>(fmt::vprint);

} // namespace moor
