#include "plugins/common/srun.hpp"

#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <slurm/slurm.h>
#include <sys/socket.h>

namespace moor::plugin {
namespace {

std::optional<StepHub> own_step_hub()
{
    const char* text = std::getenv(StepHub::variable);
    try {
        auto step_hub = decode<StepHub>(rpc::from_versioned_hex(text != nullptr ? text : ""));
        return step_hub.srun == getpid() ? std::optional(step_hub) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

// A site that sets SrunPortRange has opened that range in the firewall of every node that runs srun. It is
// read from srun's own `slurm_conf`, because Slurm's public call would query the controller for every step.
PortRange ports_for_hub(const rpc::NetworkOptions& network_options)
{
    const auto* configuration = static_cast<const slurm_conf_t*>(dlsym(RTLD_DEFAULT, "slurm_conf"));
    if (configuration != nullptr && configuration->srun_port_range != nullptr) {
        return {configuration->srun_port_range[0], configuration->srun_port_range[1]};
    }
    return network_options.policy(os::own_environment()).ports.value_or(PortRange{});
}

} // namespace

std::string start_step_hub(const rpc::NetworkOptions& network_options)
{
    if (!own_step_hub()) {
        StepHub step_hub = {std::nullopt, "", getpid()};
        try {
            rpc::HubProcess hub =
                rpc::start_hub(rpc::CallerLocation::plugin, ports_for_hub(network_options), getpid());
            step_hub.contact = hub.contact;
            step_hub.starter_socket = hub.starter_socket.release(); // stays open until srun exits
        } catch (const Error& error) {
            step_hub.error = error.what();
        }
        setenv(StepHub::variable, rpc::to_versioned_hex(encode(step_hub)).c_str(), 1);
    }
    const char* text = std::getenv(StepHub::variable);
    return text != nullptr ? text : "";
}

int status_from_hub()
{
    std::uint8_t status = 0;
    if (const auto step_hub = own_step_hub()) {
        recv(step_hub->starter_socket, &status, 1, MSG_DONTWAIT | MSG_PEEK);
    }
    return status;
}

} // namespace moor::plugin
