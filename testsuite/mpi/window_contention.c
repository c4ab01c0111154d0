// Ranks and threads that use one window at the same time, and must not hold one another up for ever.
// ranks: 4
// settings: MOOR_UNEXPECTED_LIMIT=1
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { block = 256 * 1024, depth = 8, threads = 3, turns = 20 };

static MPI_Win win;
static int* own;

/* Ranks 0 and 1 each lock their own part and then the other's. In between, ranks 2 and 3 claim one each. */
CASE(two_readers_of_two_parts_pass_the_writers_that_wait_for_them)
{
    const int is_reader = rank < 2;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    *own = -1;
    if (is_reader) {
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_reader) {
        usleep(100000); // nothing shows that a claim is waiting
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, win);
        EXPECT_EQUAL(*own, -1);
        MPI_Win_unlock(1 - rank, win);
        MPI_Win_unlock(rank, win);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank - 2, 0, win);
        MPI_Put(&rank, 1, MPI_INT, rank - 2, 0, 1, MPI_INT, win);
        MPI_Win_unlock(rank - 2, win);
    }
    MPI_Win_fence(0, win);
    EXPECT_EQUAL(*own, is_reader ? rank + 2 : -1);
    MPI_Win_free(&win);
}

/* The readers' epochs are long, and overlap. */
CASE(ranks_that_poll_under_lock_all_let_a_writer_in)
{
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    *own = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(rank == 0 ? 100000 : 7000 * rank);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        *own = 1;
        MPI_Win_unlock(0, win);
    }
    for (int seen = rank == 0, polls = 0; !seen; polls++) {
        EXPECT(polls < 500);
        MPI_Win_lock_all(0, win);
        MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
        usleep(20000);
        MPI_Win_unlock_all(win);
    }
    MPI_Win_free(&win);
}

CASE(lock_all_passes_a_writer_that_waits_for_its_partner)
{
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    *own = 0;
    int seen = -1;
    if (rank == 0) {
        MPI_Win_lock_all(0, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock_all(win);
    } else if (rank == 1) {
        usleep(100000);
        MPI_Win_lock_all(0, win);
        MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_unlock_all(win);
        EXPECT_EQUAL(seen, 0);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
}

static MPI_Group group_of_first(int count)
{
    MPI_Group world;
    MPI_Group first;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, (int[]){0, 1}, &first);
    MPI_Group_free(&world);
    return first;
}

/* Rank 1 holds so many unexpected messages that rank 0's post must wait for its receive. */
CASE(an_access_epoch_ends_while_a_flooded_origin_has_not_started_its_own)
{
    enum { messages = 600 };
    static char message[4000];
    static MPI_Request requests[messages];
    MPI_Group zero = group_of_first(1);
    MPI_Group both = group_of_first(2);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    if (rank == 0) {
        for (int index = 0; index < messages; index++) {
            MPI_Isend(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &requests[index]);
        }
        MPI_Ssend(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
        MPI_Win_post(both, 0, win);
        MPI_Win_start(zero, 0, win);
        MPI_Win_complete(win);
        MPI_Send(NULL, 0, MPI_CHAR, 1, 2, MPI_COMM_WORLD);
        MPI_Win_wait(win);
        EXPECT_EQUAL(*own, 1);
        MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_start(zero, 0, win);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_complete(win);
        for (int index = 0; index < messages; index++) {
            MPI_Recv(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_Win_free(&win);
    MPI_Group_free(&zero);
    MPI_Group_free(&both);
}

static char memory[depth][block];
static atomic_int streamed;
static atomic_int is_stopping;

/* Always has some gets under way. */
static void* stream(void* unused)
{
    MPI_Request requests[depth];
    for (int slot = 0; slot < depth; slot++) {
        requests[slot] = MPI_REQUEST_NULL;
    }
    for (const double began = MPI_Wtime(); !is_stopping; streamed++) {
        const int slot = streamed % depth;
        MPI_Wait(&requests[slot], MPI_STATUS_IGNORE);
        MPI_Rget(memory[slot], block, MPI_CHAR, 1, 0, block, MPI_CHAR, win, &requests[slot]);
        EXPECT(MPI_Wtime() - began < 60);
    }
    MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
    return unused;
}

CASE(a_flush_ends_while_another_thread_keeps_accesses_under_way)
{
    memset(memory, rank, sizeof memory);
    MPI_Win_create(memory, rank == 1 ? block : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0) {
        pthread_t streamer;
        MPI_Win_lock_all(0, win);
        pthread_create(&streamer, NULL, stream, NULL);
        while (streamed < depth) {
            usleep(100);
        }
        for (int turn = 0; turn < 4; turn++) {
            char value = 0;
            MPI_Get(&value, 1, MPI_CHAR, 1, 0, 1, MPI_CHAR, win);
            turn % 2 == 0 ? MPI_Win_flush(1, win) : MPI_Win_flush_all(win);
            EXPECT_EQUAL(value, 1);
        }
        is_stopping = 1;
        pthread_join(streamer, NULL);
        MPI_Win_unlock_all(win);
    }
    MPI_Win_free(&win);
}

static atomic_llong ticket_sum;

static void* draw_tickets(void* unused)
{
    const int one = 1;
    for (int turn = 0, last = -1; turn < turns; turn++) {
        int ticket = -1;
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, win);
        turn % 2 == 0 ? MPI_Win_flush(0, win) : MPI_Win_flush_local_all(win);
        EXPECT(ticket > last);
        ticket_sum += last = ticket;
    }
    return unused;
}

CASE(threads_that_share_an_epoch_draw_each_ticket_once)
{
    int counter = 0;
    pthread_t drawers[threads];
    MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int thread = 0; thread < threads; thread++) {
        pthread_create(&drawers[thread], NULL, draw_tickets, NULL);
    }
    for (int thread = 0; thread < threads; thread++) {
        pthread_join(drawers[thread], NULL);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);

    long long sum = ticket_sum;
    const long long tickets = (long long)size * threads * turns;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQUAL(sum, tickets * (tickets - 1) / 2);
}
