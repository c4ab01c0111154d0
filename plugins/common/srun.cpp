#include "plugins/common/srun.hpp"

#include "base/error.hpp"
#include "boot/launch.hpp"

#include <dlfcn.h>
#include <slurm/slurm.h>
#include <sys/socket.h>

namespace moor::plugin {
namespace {

std::optional<Summons> own_summons()
{
    const char* text = std::getenv(Summons::variable);
    try {
        auto summons = plan::decode<Summons>(boot::from_text(text != nullptr ? text : ""));
        return summons.srun == getpid() ? std::optional(summons) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

// A site that has set SrunPortRange has opened it in the firewall of every node that runs srun.
// Slurm's public call for its configuration would ask the controller, once for every step.
plan::PortRange ports_for_hub(const boot::Wishes& wishes)
{
    const auto* configuration = static_cast<const slurm_conf_t*>(dlsym(RTLD_DEFAULT, "slurm_conf"));
    if (configuration != nullptr && configuration->srun_port_range != nullptr) {
        return {configuration->srun_port_range[0], configuration->srun_port_range[1]};
    }
    return wishes.policy(boot::own_environment()).ports.value_or(plan::PortRange{});
}

} // namespace

std::string open_hub(const boot::Wishes& wishes)
{
    if (!own_summons()) {
        Summons summons = {std::nullopt, "", getpid()};
        try {
            boot::StartedHub hub = boot::start_hub(boot::Origin::plugin, ports_for_hub(wishes), getpid());
            summons.invitation = hub.invitation;
            summons.lifeline = hub.lifeline.release(); // for as long as srun lives
        } catch (const Error& error) {
            summons.trouble = error.what();
        }
        setenv(Summons::variable, boot::to_text(plan::encode(summons)).c_str(), 1);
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
