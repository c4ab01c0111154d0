// Parses mpiexec's command line, its config file, and the variables that stand for options.
#pragma once

#include "hosts/binding_options.hpp"
#include "rpc/step_config.hpp"

namespace moor::mpiexec {

// One program with its options: the part of the command line between two colons.
struct AppContext : hosts::HostRequest {
    rpc::Program program = {}; // with 0 ranks if the number is not given
};

enum class LaunchMethod { automatic, ssh, slurm };

struct Options : hosts::MappingOptions {
    enum class Action { run, show_help, show_version } action = Action::run;
    std::vector<AppContext> apps;

    os::Environment variables; // for all ranks
    bool exports_all = true;
    std::string folder; // for the app contexts that name none

    Rank universe = 0; // 0 for the number of slots

    LaunchMethod launch_method = LaunchMethod::automatic;
    std::string launch_program; // in place of ssh or srun
    bool labels = false;
    bool is_verbose = false;
    int timeout = 0; // seconds
};

// Throws an Error that says what is wrong. `words` is the command line without argv[0].
Options read_options(const std::vector<std::string>& words, const os::Environment& environment);

} // namespace moor::mpiexec
