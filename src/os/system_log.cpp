#include "os/system_log.hpp"

#include "os/descriptor.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

namespace moor::os {

// syslog() would block on a full log, and cannot be given another socket.
void log_to_syslog(std::string_view text)
{
    const std::string path = settings::text(settings::syslog);
    sockaddr_un address = {AF_UNIX, {}};
    if (!path.starts_with('/') || path.size() >= sizeof address.sun_path) {
        if (parse_flag(path) != false) {
            report(fmt::format("ignoring {}={}: it is neither off nor the full path of a socket",
                               settings::syslog.name, path));
        }
        return;
    }
    path.copy(address.sun_path, path.size());

    std::vector<std::string> lines = split(printable_message(text), "\n");
    for (std::string& line : lines) {
        line = join(split(line, " "), " ");
    }
    const std::string entry =
        fmt::format("<{}>moor[{}]: uid {}: {}", LOG_USER | LOG_ERR, getpid(), getuid(), join(lines, " | "));
    const Descriptor log(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sendto(log.get(), entry.data(), entry.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
}

} // namespace moor::os
