#include "agent/output_stream.hpp"

#include "rpc/blocking_connection.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cstdlib>

namespace moor::agent {
namespace {

// Opens a pty in raw mode. Both ends are empty if none is available.
os::Pipe open_terminal()
{
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    os::Descriptor reader(posix_openpt(flags));
    os::Descriptor writer(reader && unlockpt(reader.get()) == 0 ? ioctl(reader.get(), TIOCGPTPEER, flags)
                                                                : -1);
    termios modes = {};
    if (tcgetattr(writer.get(), &modes) != 0) {
        return {};
    }
    cfmakeraw(&modes);
    tcsetattr(writer.get(), TCSANOW, &modes);
    return {std::move(reader), std::move(writer)};
}

} // namespace

os::Descriptor open_output_stream(const rpc::OutputStream& stream, bool as_terminal)
{
    os::Pipe ends = as_terminal ? open_terminal() : os::Pipe();
    if (!ends.reader) {
        ends = os::open_pipe();
    }
    if (!ends.reader) {
        fail_system("cannot make a pipe for the output of rank {} (see ulimit -n)", stream.rank);
    }
    rpc::BlockingConnection(os::Descriptor(fcntl(rpc::inherited::streams, F_DUPFD_CLOEXEC, 0)))
        .send(stream, ends.reader);
    return std::move(ends.writer);
}

} // namespace moor::agent
