// Maps ranks to hosts and programs. It is a pure function of the options and the launch context.
#pragma once

#include "mpiexec/options.hpp"
#include "util/ip_address.hpp"

namespace moor::mpiexec {

// What mpiexec knows about its own host and the batch system. No name is resolved.
struct LaunchContext {
    std::string own_name;
    std::vector<IpAddress> own_addresses = {};
    std::string own_slurm_name = {}; // if this is a node of the allocation
    Rank own_slots = 1;              // the universe size if no host is named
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
    std::vector<Host> hosts; // only those with ranks, ordered by their first rank
    Rank size = 0;
    rpc::LaunchCommand command;
};

// Throws an Error if the ranks do not fit.
Layout lay_out(const Options& options, const LaunchContext& context);

} // namespace moor::mpiexec
