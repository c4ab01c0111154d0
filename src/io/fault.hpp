// The exception that file calls throw.
#pragma once

#include "util/error.hpp"

#include <string>

namespace moor::io {

class Fault : public Error {
public:
    enum class Kind : std::int32_t {
        other,
        argument,
        buffer,
        not_same,
        denied,
        bad_name,
        exists,
        missing,
        in_use,
        no_space,
        quota,
        read_only,
        general,
    };

    Fault(Kind what, const std::string& text) : Error(text), kind(what) {}

    Kind kind;
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void
throw_fault(Fault::Kind kind, fmt::format_string<const Arguments&...> format, const Arguments&... arguments)
{
    throw Fault(kind, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

// Throws "cannot `action` `path`", with the text of the errno value and advice on what to try.
[[noreturn, gnu::cold]] void throw_system_error(int error, std::string_view action, std::string_view path);

} // namespace moor::io
