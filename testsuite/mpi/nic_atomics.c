// ranks: 3
// transports: network
/* Windows whose hints let accumulates go by the NIC. The results must be the same on a network without
 * atomics. */
#include "harness.h"

#include <stdint.h>

enum { words = 64 };

static MPI_Win win;
static int64_t* own;

static void allocate(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "moor_nic_atomics", "on");
    MPI_Win_allocate(words * sizeof *own, 1, info, MPI_COMM_WORLD, &own, &win);
    MPI_Info_free(&info);
    memset(own, 0, words * sizeof *own);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void store_number(MPI_Datatype type, int number, void* into)
{
    int bytes;
    MPI_Type_size(type, &bytes);
    const int64_t integer = number; // little-endian
    const float single = number;
    const double twice = number;
    memcpy(into,
           type == MPI_FLOAT    ? (const void*)&single
           : type == MPI_DOUBLE ? (const void*)&twice
                                : &integer,
           bytes);
}

/* The operands differ in sign, which an unsigned minimum or a signed one of unsigned types would get wrong.
 */
CASE(every_operation_on_every_type_agrees_with_a_local_reduction)
{
    const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE,  MPI_INT8_T,   MPI_INT16_T,  MPI_INT,
                                  MPI_LONG,  MPI_UINT8_T, MPI_UINT16_T, MPI_UNSIGNED, MPI_UINT64_T};
    const MPI_Op ops[] = {MPI_MAX, MPI_MIN,  MPI_SUM,  MPI_PROD, MPI_LAND,
                          MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR,  MPI_BXOR};
    enum { floating_types = 2, floating_ops = 4 };
    const int target = (rank + 1) % size;
    allocate();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    for (int type = 0; type < LENGTH(types); type++) {
        for (int op = 0; op < (type < floating_types ? floating_ops : LENGTH(ops)); op++) {
            int64_t first = 0;
            int64_t operand = 0;
            int64_t before = 0;
            int64_t after = 0;
            store_number(types[type], 6, &first);
            store_number(types[type], -3, &operand);
            MPI_Accumulate(&first, 1, types[type], target, 8, 1, types[type], MPI_REPLACE, win);
            MPI_Fetch_and_op(&operand, &before, types[type], target, 8, ops[op], win);
            MPI_Fetch_and_op(NULL, &after, types[type], target, 8, MPI_NO_OP, win);
            MPI_Win_flush(target, win);
            EXPECT_EQUAL(before, first);
            MPI_Reduce_local(&operand, &first, 1, types[type], ops[op]);
            EXPECT_EQUAL(after, first);
        }
    }
    MPI_Win_unlock(target, win);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(own[0] == 0 && own[2] == 0);
    MPI_Win_free(&win);
}

CASE(a_strided_get_accumulate_updates_the_start_and_fetches_all)
{
    MPI_Datatype strided;
    MPI_Type_vector(4, 1, 2, MPI_INT64_T, &strided);
    MPI_Type_commit(&strided);
    allocate();
    for (int index = 0; index < 8; index++) {
        own[index] = 10 + index;
    }
    const int64_t operand[] = {100, 200};
    int64_t fetched[8] = {0};
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(operand, 2, MPI_INT64_T, fetched, 1, strided, (rank + 1) % size, 8, 1, strided,
                       MPI_SUM, win);
    MPI_Win_fence(0, win);
    EXPECT(memcmp(fetched, (int64_t[]){11, 0, 13, 0, 15, 0, 17, 0}, sizeof fetched) == 0);
    EXPECT(memcmp(own, (int64_t[]){10, 111, 12, 213, 14, 15, 16, 17}, sizeof fetched) == 0);
    MPI_Win_free(&win);
    MPI_Type_free(&strided);
}

CASE(sums_and_swaps_from_all_ranks_lose_no_increment)
{
    enum { turns = 20 };
    const int64_t one = 1;
    allocate();
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < turns; turn++) {
        MPI_Request request;
        MPI_Raccumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int64_t expected = -1, found = 0; found != expected;) {
            expected = found;
            const int64_t next = expected + 1;
            MPI_Compare_and_swap(&next, &expected, &found, MPI_INT64_T, 0, 0, win);
            MPI_Win_flush(0, win);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(own[0], rank == 0 ? 2 * turns * size : 0);
    MPI_Win_free(&win);
}
