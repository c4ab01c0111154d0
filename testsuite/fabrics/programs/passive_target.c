// Passive-target epochs on a NIC that has atomics. The ranks alternate between two nodes.
#include "../../mpi/harness.h"
#include "fabric.h"

#include <stdint.h>
#include <unistd.h>

static MPI_Win win;
static int64_t* own;

static void allocate_with(const char* key, const char* value, const char* expected_use)
{
    char use[MPI_MAX_INFO_VAL];
    int length = sizeof use;
    int found;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Win_allocate(2 * sizeof *own, sizeof *own, info, MPI_COMM_WORLD, &own, &win);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "moor_nic_atomics_used", &length, use, &found);
    MPI_Info_free(&info);
    EXPECT(found);
    EXPECT_TEXT(use, expected_use);
    own[0] = own[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void expect_use(const char* key, const char* value, const char* expected_use)
{
    const int64_t exposed = counted().exposed_bytes;
    allocate_with(key, value, expected_use);
    MPI_Win_free(&win);
    EXPECT_EQUAL(counted().exposed_bytes, exposed);
}

CASE(the_hints_choose_what_goes_by_the_nic)
{
    expect_use("mpi_accumulate_granularity", "0", "locks");
    expect_use("mpi_accumulate_granularity", "8", "locks");
    expect_use("moor_nic_atomics", "on", "locks,accumulates");
    expect_use("moor_nic_atomics", rank == 1 ? "off" : "on", "none");
    expect_use("no_locks", "true", "none");
}

/* An operation that is not the NIC's needs a message, so it would show in rank 0's count. Acks may too. */
CASE(an_epoch_is_three_atomics_and_needs_nothing_from_its_target)
{
    enum { epochs = 50 };
    allocate_with("moor_nic_atomics", "on", "locks,accumulates");
    const struct strict_counters before = counted();
    for (int64_t epoch = 0, one = 1, old_value; rank == 0 && epoch < epochs; epoch++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Fetch_and_op(&one, &old_value, MPI_INT64_T, 1, 0, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        EXPECT_EQUAL(old_value, epoch);
    }
    while (rank == 1 && *(volatile int64_t*)own != epochs) {
        usleep(1000);
    }
    const struct strict_counters after = counted();
    EXPECT_EQUAL(after.atomics - before.atomics, rank == 0 ? 3 * epochs : 0);
    EXPECT(after.messages - before.messages < 10 && after.arrivals - before.arrivals < 10);
    MPI_Win_free(&win);
}

/* One rank cuts the fabric while it holds the lock, and the others wait for it. */
CASE(a_lock_excludes_although_the_fabric_is_cut)
{
    enum { turns = 20 };
    allocate_with("mpi_accumulate_granularity", "8", "locks");
    for (int turn = 0; turn < turns; turn++) {
        int64_t value;
        int64_t ticket;
        const int64_t one = 1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Get(&value, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win);
        MPI_Win_flush(1, win);
        if (rank == 0 && turn == turns / 2) {
            ((void (*)(void))strict_symbol("strict_cut"))();
        }
        value++;
        MPI_Put(&value, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win);
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 1, 1, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        EXPECT_EQUAL(ticket + 1, value);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(own[0], rank == 1 ? turns * size : 0);
    MPI_Win_free(&win);
    expect_use("moor_nic_atomics", "on", "none");
}
