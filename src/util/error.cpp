#include "util/error.hpp"

#include <system_error>

namespace moor {

void detail::throw_error(int system_error, fmt::string_view format, fmt::format_args arguments)
{
    std::string text = fmt::vformat(format, arguments);
    if (system_error != 0) {
        text += ": " + std::generic_category().message(system_error);
    }
    throw Error(text);
}

} // namespace moor
