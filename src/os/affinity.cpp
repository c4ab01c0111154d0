#include "os/affinity.hpp"

#include "util/error.hpp"

#include <sched.h>

#include <array>
#include <cstring>

namespace moor::os {
namespace {

// One cpu_set_t holds 1,024 CPUs, and the kernel refuses to fill it on a machine that could have more.
using CpuMask = std::array<cpu_set_t, max_cpus / CPU_SETSIZE>;

} // namespace

std::vector<unsigned> allowed_cpus(pid_t process)
{
    CpuMask mask = {};
    std::vector<unsigned> cpus;
    if (sched_getaffinity(process, sizeof mask, mask.data()) == 0) {
        const std::size_t count = CPU_COUNT_S(sizeof mask, mask.data());
        for (unsigned cpu = 0; cpus.size() < count; cpu++) {
            if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) {
                cpus.push_back(cpu);
            }
        }
    }
    return cpus;
}

CpuSet cpus_of(pid_t process)
{
    return process > 0 ? CpuSet::of(allowed_cpus(process)) : CpuSet();
}

CpuSet own_cpus()
{
    CpuSet cpus = CpuSet::of(allowed_cpus());
    if (cpus.empty()) {
        fail_system("cannot read this process's CPUs");
    }
    return cpus;
}

void bind_to_cpus(const CpuSet& cpus)
{
    CpuMask mask = {};
    for (const unsigned cpu : cpus.list()) {
        CPU_SET_S(cpu, sizeof mask, mask.data());
    }
    sched_setaffinity(0, sizeof mask, mask.data());
}

void unbind_from_cpus()
{
    CpuMask all;
    std::memset(all.data(), 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all.data());
}

} // namespace moor::os
