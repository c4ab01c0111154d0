// What mpiexec is asked to do: its command line, its config file and its variables.
#pragma once

#include "hosts/host_list.hpp"
#include "rpc/step_config.hpp"

namespace moor::mpiexec {

// What stands between two colons.
struct AppContext {
    rpc::Program program = {};      // with 0 ranks if the number is not given
    hosts::HostList own_hosts = {}; // -host
    hosts::HostList hosts = {};     // -f and -hosts; the first segment's serve those that have none
    Rank per_host = 0;              // likewise
};

enum class LaunchMethod { automatic, ssh, slurm };

struct Options {
    enum class Action { run, show_help, show_version } action = Action::run;
    std::vector<AppContext> segments;

    os::Environment variables; // for all ranks
    bool exports_all = true;
    std::string folder; // for the segments that name none

    rpc::Binding binding;
    bool maps_by_host = false;
    bool oversubscribes = false;
    Rank universe = 0; // 0 for the number of slots

    LaunchMethod carrier = LaunchMethod::automatic;
    std::string carrier_program; // in place of ssh or srun
    bool labels = false;
    bool is_verbose = false;
    int timeout = 0; // seconds
};

// Throws an Error that says what is wrong. `words` lacks the command's own name.
Options read_options(const std::vector<std::string>& words, const os::Environment& environment);

std::string help_text();

} // namespace moor::mpiexec
