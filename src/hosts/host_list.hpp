// Lists of hosts, as options, host files and batch systems give them.
#pragma once

#include "os/process.hpp"
#include "slurm/allocation.hpp"
#include "util/ids.hpp"

namespace moor::hosts {

// For a job, and for the slots of a list.
constexpr Rank max_ranks = 1 << 20;

// Far beyond what one machine can run, and short of what would bring it down before saying so.
constexpr Rank max_ranks_per_host = 16384;

// Room for consecutive ranks. A host may be listed many times.
struct Slots {
    std::string host;
    Rank count = 1;
    Rank max_slots = 0; // max_slots, if it was given

    friend bool operator==(const Slots&, const Slots&) = default;
};

using HostList = std::vector<Slots>;

// These throw an Error that says what is wrong, and never give an empty list.
HostList parse_host_list(std::string_view text); // "a,b:4,n[01-05,07]"
HostList parse_host_file(std::string_view text, std::string_view name);

// Empty outside an allocation, and in a step whose tasks each run an mpiexec of their own.
HostList slurm_hosts(const os::Environment& environment);

// All of their nodes, whatever step asks.
HostList slurm_hosts(const slurm::Allocation& allocation);
HostList slurm_hosts(const slurm::Allocation::Component& component);

// Empty unless PBS_NODEFILE, or one of Hydra's variables for a host file, is set. Under Slurm, the first
// only imitates the allocation, and is ignored.
HostList hosts_from_file_variable(const os::Environment& environment);

// A whole number from 1 to `most`. Otherwise it throws an Error that starts with `what`.
Rank parse_count(std::string_view text, std::string_view what, Rank most);

} // namespace moor::hosts
