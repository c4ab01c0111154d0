// What both plugins do inside srun: open the step's hub, and tell the nodes how to reach it.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::plugin {

// It travels in the step's environment, from which each task's hook removes it.
struct Summons {
    static constexpr const char* variable = "SLURM_MOOR_HUB"; // --export=NONE lets only SLURM_ names pass

    std::optional<rpc::HubContact> invitation;
    std::string trouble; // why there is no hub

    // These mean something only inside that srun.
    pid_t srun = 0;
    int lifeline = -1;

    void fields(auto& visit) { visit.all(invitation, trouble, srun, lifeline); }
};

// Sets the summons in srun's own environment, and gives its value. One hub serves both plugins and all the
// components of a heterogeneous job, so any further call finds the first one's.
std::string open_hub(const rpc::NetworkOptions& wishes);

// The status with which the hub ended the job, or 0.
int status_from_hub();

} // namespace moor::plugin
