#include "os/system_log.hpp"

#include "os/descriptor.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

namespace moor::os {

// syslog() would block on a full log, and cannot be given another socket.
void log_to_syslog(std::string_view line)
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

    const std::string entry = fmt::format("<{}>{}[{}]: {}", LOG_USER | LOG_ERR, syslog_tag, getpid(), line);
    const Descriptor log(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sendto(log.get(), entry.data(), entry.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
}

} // namespace moor::os
