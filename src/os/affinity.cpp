#include "os/affinity.hpp"

namespace moor::os {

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

} // namespace moor::os
