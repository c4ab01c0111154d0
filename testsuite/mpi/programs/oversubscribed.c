/* For ranks that share few CPUs, whose blocking barriers and allreduces go through rank 0. */
#define _GNU_SOURCE
#include "../harness.h"

#include <stdint.h>

enum { LONGEST = 4096 };

static double own[LONGEST];
static double blocking[LONGEST];
static double nonblocking[LONGEST];

/* Neither commutative nor associative, so that the result shows the order and the brackets. */
static void mix(void* in, void* inout, int* count, MPI_Datatype* type)
{
    (void)type;
    const uint64_t* left = in;
    uint64_t* right = inout;
    for (int index = 0; index < *count; index++) {
        right[index] = left[index] * 31 + right[index] * 1009;
    }
}

static void expect_the_same_bits(MPI_Datatype type, MPI_Op op)
{
    unsigned seed = rank + 1;
    for (int count = 1; count <= LONGEST; count *= 8) {
        for (int index = 0; index < count; index++) {
            own[index] = rand_r(&seed) / 3.0 / (rand_r(&seed) + 1.0);
        }
        MPI_Request request;
        MPI_Iallreduce(own, nonblocking, count, type, op, MPI_COMM_WORLD, &request);
        MPI_Allreduce(own, blocking, count, type, op, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, own, count, type, op, MPI_COMM_WORLD);
        EXPECT(memcmp(blocking, nonblocking, count * sizeof own[0]) == 0);
        EXPECT(memcmp(own, nonblocking, count * sizeof own[0]) == 0);
    }
}

CASE(a_sum_has_the_bits_of_the_nonblocking_form)
{
    expect_the_same_bits(MPI_DOUBLE, MPI_SUM);
}

CASE(operands_keep_their_order_and_their_brackets)
{
    MPI_Op op;
    MPI_Op_create(mix, 0, &op);
    expect_the_same_bits(MPI_UINT64_T, op);
    MPI_Op_free(&op);
}

CASE(no_rank_leaves_a_barrier_before_the_last_has_come)
{
    for (int late = 0; late < size; late++) {
        double came = MPI_Wtime();
        for (const double until = came + 0.002; rank == late && came < until;) {
            came = MPI_Wtime();
        }
        MPI_Barrier(MPI_COMM_WORLD);
        const double left = MPI_Wtime();
        MPI_Bcast(&came, 1, MPI_DOUBLE, late, MPI_COMM_WORLD);
        EXPECT(left >= came);
    }
}

CASE(any_rank_with_another_count_gives_all_an_error)
{
    static double longer[2 * LONGEST];
    for (int odd = 0; odd < size; odd++) {
        for (int count = 2; count <= LENGTH(longer); count *= LONGEST) {
            EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, longer, rank == odd ? count : 1, MPI_DOUBLE, MPI_SUM,
                                       MPI_COMM_WORLD),
                         MPI_ERR_TRUNCATE, "");
        }
    }
}

CASE(a_barrier_takes_one_packet_of_each_rank_but_the_first)
{
    enum { BARRIERS = 10 };
    int unused;
    int index;
    unsigned long long packets;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &unused);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("shm_packets", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &unused);

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_T_pvar_start(session, handle);
    for (int done = 0; done < BARRIERS; done++) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_T_pvar_read(session, handle, &packets);
    EXPECT_EQUAL(packets, BARRIERS * (rank == 0 ? size - 1 : 1));
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}
