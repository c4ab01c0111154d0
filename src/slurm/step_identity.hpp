// What an administrator calls a step. Each field is empty if the environment does not give it.
#pragma once

#include "os/environment.hpp"

namespace moor::slurm {

struct StepIdentity {
    std::string job;
    std::string step;
    std::string user;
    std::string name; // of the job

    static StepIdentity from(const os::Environment& environment);

    friend bool operator==(const StepIdentity&, const StepIdentity&) = default;

    void fields(auto& visit)
    {
        visit("job", job);
        visit("step", step);
        visit("user", user);
        visit("name", name);
    }
};

} // namespace moor::slurm
