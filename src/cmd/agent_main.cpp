// moor-agent, the helper that the plugins, mpiexec and libmpi start. It has three roles.
#include "agent/agent.hpp"
#include "agent/prober.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/mapping.hpp"
#include "boot/hub/daemon.hpp"
#include "boot/launch.hpp"

#include <fcntl.h>

using namespace moor;

namespace {

template <class Brief>
Brief read_brief()
{
    for (int descriptor = boot::inherited::brief; descriptor <= boot::inherited::port_socket; descriptor++) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    const Mapping brief = Mapping::read_only(Descriptor(boot::inherited::brief));
    return plan::decode<Brief>(boot::from_text(
        {reinterpret_cast<const char*>(brief.data()), static_cast<std::size_t>(brief.size())}));
}

} // namespace

int main(int count, char** words)
{
    const std::string_view role = count == 2 ? words[1] : "";
    try {
        if (role == "agent") {
            agent::Agent(read_brief<boot::AgentBrief>()).serve();
        } else if (role == "hub") {
            boot::run_hub(read_brief<boot::HubBrief>());
        } else if (role == "prober") {
            agent::run_prober();
        } else if (role == "--version") {
            fmt::print("moor-agent (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            fmt::print("Usage: moor-agent agent|hub|prober\n"
                       "Serves one job. Moor's Slurm plugins, mpiexec and libmpi start it; people do not.\n");
            return role == "--help" ? 0 : 2;
        }
    } catch (const std::exception& error) {
        report(fmt::format("the job's {} has failed: {}", role, error.what()));
        return 1;
    }
    return 0;
}
