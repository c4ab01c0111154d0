#include "os/descriptor.hpp"

#include <fcntl.h>

#include <cerrno>

namespace moor::os {

int Descriptor::move_past_standard_streams(int number)
{
    const int flags = fcntl(number, F_GETFD);
    const int moved = fcntl(number, (flags & FD_CLOEXEC) != 0 ? F_DUPFD_CLOEXEC : F_DUPFD, STDERR_FILENO + 1);
    const int error = errno;
    ::close(number);
    errno = error;
    return moved;
}

void reserve_standard_streams()
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            const int lowest = open("/dev/null", O_RDONLY | O_CLOEXEC);
            if (lowest > STDERR_FILENO) { // another thread has filled the gap
                close(lowest);
            }
        }
    }
}

Pipe open_pipe()
{
    int ends[2] = {};
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return {};
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

} // namespace moor::os
