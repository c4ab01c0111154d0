#include "plugins/common/srun.hpp"

#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <slurm/slurm.h>
#include <sys/socket.h>

namespace moor::plugin {
namespace {

std::optional<Summons> own_summons()
{
    const char* text = std::getenv(Summons::variable);
    try {
        auto summons = decode<Summons>(rpc::from_versioned_hex(text != nullptr ? text : ""));
        return summons.srun == getpid() ? std::optional(summons) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

// A site that has set SrunPortRange has opened it in the firewall of every node that runs srun.
// Slurm's public call for its configuration would ask the controller, once for every step.
PortRange ports_for_hub(const rpc::NetworkOptions& wishes)
{
    const auto* configuration = static_cast<const slurm_conf_t*>(dlsym(RTLD_DEFAULT, "slurm_conf"));
    if (configuration != nullptr && configuration->srun_port_range != nullptr) {
        return {configuration->srun_port_range[0], configuration->srun_port_range[1]};
    }
    return wishes.policy(os::own_environment()).ports.value_or(PortRange{});
}

} // namespace

std::string open_hub(const rpc::NetworkOptions& wishes)
{
    if (!own_summons()) {
        Summons summons = {std::nullopt, "", getpid()};
        try {
            rpc::HubProcess hub =
                rpc::start_hub(rpc::CallerLocation::plugin, ports_for_hub(wishes), getpid());
            summons.invitation = hub.contact;
            summons.lifeline = hub.starter_socket.release(); // for as long as srun lives
        } catch (const Error& error) {
            summons.trouble = error.what();
        }
        setenv(Summons::variable, rpc::to_versioned_hex(encode(summons)).c_str(), 1);
    }
    const char* text = std::getenv(Summons::variable);
    return text != nullptr ? text : "";
}

int status_from_hub()
{
    std::uint8_t status = 0;
    if (const auto summons = own_summons()) {
        recv(summons->lifeline, &status, 1, MSG_DONTWAIT | MSG_PEEK);
    }
    return status;
}

} // namespace moor::plugin
