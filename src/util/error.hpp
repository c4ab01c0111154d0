// The exception for every failure. Its text says what happened, where, and what to try.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>

namespace moor {

// The text has no "moor:" in front and no final newline. Further lines start with two spaces.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

namespace detail {
[[noreturn]] void throw_error(int system_error, fmt::string_view format, fmt::format_args arguments);
}

template <class... Arguments>
[[noreturn, gnu::cold]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    detail::throw_error(0, format, fmt::make_format_args(arguments...));
}

// Like `fail`, and appends the text for errno.
template <class... Arguments>
[[noreturn, gnu::cold]] void fail_system(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    detail::throw_error(errno, format, fmt::make_format_args(arguments...));
}

} // namespace moor
