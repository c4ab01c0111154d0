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

constinit ReportQueue* report_queue = nullptr;

} // namespace

ReportQueue::ReportQueue()
{
    report_queue = this;
}

ReportQueue::~ReportQueue()
{
    report_queue = nullptr;
}

void report(std::string_view text) noexcept
{
    std::string shown;
    try {
        shown = printable_message(text);
        text = shown;
    } catch (const std::bad_alloc&) { // the report may be about the lack of memory
    }
    if (pollfd errors = {STDERR_FILENO, POLLOUT, 0}; report_queue != nullptr && poll(&errors, 1, 0) == 0) {
        report_queue->enqueue_report(text);
        return;
    }
    const auto part = [](std::string_view piece) {
        return iovec{const_cast<char*>(piece.data()), piece.size()};
    };
    const iovec parts[] = {part("moor: "), part(text), part("\n")};
    while (writev(STDERR_FILENO, parts, 3) < 0 && errno == EINTR) {
    }
}

} // namespace moor
