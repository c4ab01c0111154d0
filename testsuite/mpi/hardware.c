// ranks: 1 5
// transports: shm
#define _GNU_SOURCE
#include "harness.h"

#include <sched.h>

static int size_of_split(MPI_Comm comm, int type, const char* key, const char* value)
{
    MPI_Info info;
    MPI_Comm part;
    int count = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Comm_split_type(comm, type, 0, info, &part);
    MPI_Info_free(&info);
    if (part != MPI_COMM_NULL) {
        MPI_Comm_size(part, &count);
        MPI_Comm_free(&part);
    }
    return count;
}

static int size_by(const char* resource)
{
    return size_of_split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", resource);
}

static const char* confinement(const char* key)
{
    static char value[8];
    MPI_Info info;
    int is_set;
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get(info, key, sizeof value - 1, value, &is_set);
    MPI_Info_free(&info);
    return is_set ? value : "(none)";
}

static int has_hwloc(void)
{
    char line[1024];
    int found = 0;
    FILE* maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) != NULL) {
        found |= strstr(line, "libhwloc") != NULL;
    }
    fclose(maps);
    return found;
}

CASE(ranks_on_one_node_share_memory_and_that_needs_no_hwloc)
{
    EXPECT_EQUAL(size_of_split(MPI_COMM_WORLD, rank == 1 ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, "a", "b"),
                 rank == 1 ? 0 : size - (size > 1));
    EXPECT_EQUAL(size_by("mpi_shared_memory"), size);
    EXPECT(!has_hwloc());
    EXPECT_EQUAL(size_by("hwloc://Machine"), size);
    EXPECT(has_hwloc());
}

CASE(an_unknown_resource_gives_no_communicator)
{
    EXPECT_EQUAL(size_by("teapot"), 0);
    EXPECT_EQUAL(size_of_split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, "another_key", "core"), 0);
}

CASE(ranks_are_split_by_the_processor_that_they_are_bound_to)
{
    enum { SETS = 64, CPUS = SETS * CPU_SETSIZE }; /* one set is too small for the largest machines */
    cpu_set_t allowed[SETS];
    int cpus[2] = {0, 0};
    sched_getaffinity(0, sizeof allowed, allowed);
    const int is_free = CPU_COUNT_S(sizeof allowed, allowed) > 1;
    EXPECT_TEXT(confinement("hwloc://PU"), is_free ? "false" : "true");
    EXPECT_EQUAL(size_by("hwloc://PU") == 0, is_free);

    /* Even ranks go to the first CPU that they may use, and odd ones to the last. */
    for (int cpu = 0; cpu < CPUS; cpu++) {
        cpus[0] = CPU_ISSET_S(CPUS - 1 - cpu, sizeof allowed, allowed) ? CPUS - 1 - cpu : cpus[0];
        cpus[1] = CPU_ISSET_S(cpu, sizeof allowed, allowed) ? cpu : cpus[1];
    }
    cpu_set_t own[SETS];
    CPU_ZERO_S(sizeof own, own);
    CPU_SET_S(cpus[rank % 2], sizeof own, own);
    EXPECT_EQUAL(sched_setaffinity(0, sizeof own, own), 0);
    int companions;
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, cpus[rank % 2], 0, &comm);
    MPI_Comm_size(comm, &companions);
    MPI_Comm_free(&comm);

    EXPECT_TEXT(confinement("hwloc://PU"), "true");
    EXPECT_EQUAL(size_by(" pu "), companions);
    EXPECT_EQUAL(
        size_of_split(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_hw_resource_type", "hwloc://PU"),
        companions);
    const int unguided = size_of_split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, "a", "b");
    EXPECT(companions == size ? unguided == 0 : unguided >= companions && unguided < size);
    sched_setaffinity(0, sizeof allowed, allowed);
}

CASE(a_sessions_communicator_is_split_by_process_set)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "sets", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    const int type = MPI_COMM_TYPE_RESOURCE_GUIDED;
    EXPECT_EQUAL(size_of_split(comm, type, "mpi_pset_name", "mpi://WORLD"), size);
    EXPECT_EQUAL(size_of_split(comm, type, "mpi_pset_name", "mpi://SELF"), 1);
    EXPECT_EQUAL(size_of_split(comm, type, "mpi_pset_name", "mpi://NOWHERE"), 0);
    EXPECT_EQUAL(size_of_split(MPI_COMM_WORLD, type, "mpi_pset_name", "mpi://WORLD"), 0);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
