/* Counts what the library asks of the scheduler. The ranks must be one, or more than their CPUs. */
#define _GNU_SOURCE
#include "../harness.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static int yields;
static int bindings;

int sched_yield(void)
{
    yields++;
    return (int)syscall(SYS_sched_yield);
}

int sched_setaffinity(pid_t process, size_t bytes, const cpu_set_t* cpus)
{
    bindings++;
    return (int)syscall(SYS_sched_setaffinity, process, bytes, cpus);
}

CASE(polling_gives_up_the_cpu_only_if_other_ranks_need_it)
{
    int is_there;
    yields = 0;
    for (int poll = 0; poll < 100; poll++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &is_there, MPI_STATUS_IGNORE);
    }
    EXPECT_EQUAL(yields > 0, size > 1);
}

CASE(no_call_binds_its_caller)
{
    for (int round = 0, sum; round < 20; round++) {
        usleep(2000); /* so that it wakes on any CPU */
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Info hardware;
    MPI_Get_hw_resource_info(&hardware);
    MPI_Info_free(&hardware);
    EXPECT_EQUAL(bindings, 0);
}
