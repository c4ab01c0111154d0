#include "slurm/step_identity.hpp"

#include "slurm/allocation.hpp"

namespace moor::slurm {

// The user's name comes from the environment, because a directory service may hang when the network fails.
StepIdentity StepIdentity::from(const os::Environment& environment)
{
    const Allocation allocation = Allocation::from(environment);
    const auto value_of = [&](const char* variable) { return os::get_variable(environment, variable); };
    return {allocation.job, allocation.step ? allocation.step->id : "",
            value_of("SLURM_JOB_USER").value_or(value_of("USER").value_or("")),
            value_of("SLURM_JOB_NAME").value_or("")};
}

} // namespace moor::slurm
