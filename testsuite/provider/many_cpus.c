/* Preloaded, it stands in for a kernel with 4,096 possible CPUs that binds every process to number 3,000. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>

enum { POSSIBLE = 4096, BOUND_TO = 3000 };

int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t* cpus)
{
    (void)process;
    if (bytes < POSSIBLE / 8) {
        errno = EINVAL;
        return -1;
    }
    CPU_ZERO_S(bytes, cpus);
    CPU_SET_S(BOUND_TO, bytes, cpus);
    return 0;
}
