// Parses host lists from options, host files and batch systems.
#pragma once

#include "os/process.hpp"
#include "slurm/allocation.hpp"
#include "util/ids.hpp"

namespace moor::hosts {

// The limit on a job's ranks, and on a host list's slots.
constexpr Rank max_ranks = 1 << 20;

// Far more than one machine can run, but low enough to refuse a mistyped count before it overloads the
// machine.
constexpr Rank max_ranks_per_host = 16384;

// Slots for consecutive ranks on one host. A host may be listed many times.
struct Slots {
    std::string host;
    Rank count = 1;
    Rank max_slots = 0; // 0 if it was not given

    friend bool operator==(const Slots&, const Slots&) = default;
};

using HostList = std::vector<Slots>;

// Both throw an Error that says what is wrong, and never return an empty list.
HostList parse_host_list(std::string_view text); // "a,b:4,n[01-05,07]"
HostList parse_host_file(std::string_view text, std::string_view name);

// Empty outside an allocation, and in a step whose tasks each run an mpiexec of their own.
HostList slurm_hosts(const os::Environment& environment);

// All of their nodes, even from within a step that has other tasks.
HostList slurm_hosts(const slurm::Allocation& allocation);
HostList slurm_hosts(const slurm::Allocation::Component& component);

// Empty unless PBS_NODEFILE or one of Hydra's host file variables is set. Under Slurm, PBS_NODEFILE only
// mirrors the allocation, and is ignored.
HostList hosts_from_file_variable(const os::Environment& environment);

// Parses a whole number from 1 to `maximum`. Otherwise it throws an Error that starts with `what`.
Rank parse_count(std::string_view text, std::string_view what, Rank maximum);

} // namespace moor::hosts
