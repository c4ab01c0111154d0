// Parses the values of -bind-to and -map-by, in the spellings of Hydra and Open MPI. The info keys of
// MPI_Comm_spawn take the same values.
#pragma once

#include "hosts/host_list.hpp"
#include "rpc/step_config.hpp"

namespace moor::hosts {

// How a whole job's ranks are mapped to hosts and bound to CPUs.
struct MappingOptions {
    rpc::Binding binding = {};
    bool maps_by_host = false;
    bool oversubscribes = false;
};

// The hosts that one program asks for. mpiexec's first program gives the defaults for `hosts` and `per_host`.
struct HostRequest {
    HostList own_hosts = {}; // -host
    HostList hosts = {};     // -f and -hosts
    Rank per_host = 0;       // -ppn; 0 if it was not given
};

// Both throw an Error that lists the valid values.
void read_bind_to(std::string_view text, MappingOptions& options);
void read_map_by(std::string_view text, MappingOptions& options, HostRequest& request);

} // namespace moor::hosts
