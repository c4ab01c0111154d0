// What both plugins do inside srun: start the step's hub, and tell the nodes how to reach it.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::plugin {

// Passed from srun to the nodes in the step's environment. Each task's hook removes it.
struct StepHub {
    static constexpr const char* variable = "SLURM_MOOR_HUB"; // --export=NONE lets only SLURM_ names pass

    std::optional<rpc::HubContact> contact = {};
    std::string error = {};            // why there is no hub
    bool is_off = false;               // by MOOR_PLUGIN
    bool waits_for_children = false;   // srun --wait-for-children
    bool listens_at_host_name = false; // NoInAddrAny in slurm.conf

    // Valid only inside the srun that started the hub.
    pid_t srun = 0;
    int starter_socket = -1;

    void fields(auto& visit)
    {
        visit.all(contact, error, is_off, waits_for_children, listens_at_host_name, srun, starter_socket);
    }
};

// Whether MOOR_PLUGIN turns the plugins off in that environment. A value that is no flag does not.
bool is_turned_off(const os::Environment& environment);

// Call it each time that srun has read the options of a component. It starts the hub only if it must.
void on_srun_options(const rpc::NetworkOptions& network_options);

// Starts the hub, sets StepHub::variable in srun's own environment, and returns its value. One hub serves
// both plugins and all components of a heterogeneous job, so a later call returns the first one's value.
std::string start_step_hub(const rpc::NetworkOptions& network_options, std::uint32_t nodes = 1);

// The status with which the hub ended the job, or 0.
int status_from_hub();

} // namespace moor::plugin
