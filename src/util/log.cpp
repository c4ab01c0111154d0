#include "util/log.hpp"

#include "util/report_queue.hpp"
#include "util/unicode.hpp"

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <new>

namespace moor {
namespace {

constinit ReportQueue* overflow = nullptr;

} // namespace

ReportQueue::ReportQueue()
{
    overflow = this;
}

ReportQueue::~ReportQueue()
{
    overflow = nullptr;
}

void report(std::string_view text) noexcept
{
    std::string shown;
    try {
        shown = printable_message(text);
        text = shown;
    } catch (const std::bad_alloc&) { // the report may be about just that
    }
    if (pollfd errors = {STDERR_FILENO, POLLOUT, 0}; overflow != nullptr && poll(&errors, 1, 0) == 0) {
        overflow->enqueue_report(text);
        return;
    }
    const auto part = [](std::string_view words) {
        return iovec{const_cast<char*>(words.data()), words.size()};
    };
    const iovec parts[] = {part("moor: "), part(text), part("\n")};
    while (writev(STDERR_FILENO, parts, 3) < 0 && errno == EINTR) {
    }
}

} // namespace moor
