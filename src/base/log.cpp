#include "base/log.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace moor {

void report(std::string_view text) noexcept
{
    const auto part = [](std::string_view words) {
        return iovec{const_cast<char*>(words.data()), words.size()};
    };
    const iovec parts[] = {part("moor: "), part(text), part("\n")};
    while (writev(STDERR_FILENO, parts, 3) < 0 && errno == EINTR) {
    }
}

} // namespace moor
