// Which ranks run which program on which host: a pure function of the options and the surroundings.
#pragma once

#include "mpiexec/options.hpp"
#include "os/host.hpp"
#include "util/ip_address.hpp"

namespace moor::mpiexec {

// What mpiexec knows of where it runs. It resolves no name.
struct LaunchContext {
    std::string own_name;
    std::vector<IpAddress> own_addresses = {};
    std::string own_slurm_name = {}; // if this is a node of the allocation
    Rank own_slots = 1;              // the universe where no host is named
    hosts::HostList slurm_hosts = {};
    hosts::HostList file_hosts = {}; // from PBS_NODEFILE and the like
};

struct Host {
    std::string name;
    bool is_here = false;
    bool is_in_allocation = false;
    std::vector<Rank> ranks = {}; // ascending
};

struct Layout {
    std::vector<Host> hosts; // those that have ranks, in the order of their first
    Rank size = 0;
    rpc::LaunchCommand command;
};

// Throws an Error if the ranks do not fit.
Layout lay_out(const Options& options, const LaunchContext& surroundings);

} // namespace moor::mpiexec
