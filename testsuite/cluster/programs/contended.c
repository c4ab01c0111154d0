/* contended NAME: rounds in which all ranks draw tickets from a counter, and count under a lock that is built
 * from compare-and-swap. Each rank in turn holds both. It is watched and stopped by files, as mixed.c is.
 */
#include <mpi.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { turns = 5, block = 5000, chunk = 30000 };

/* The places in a window. A chunk for each rank follows them. */
enum { counter, lock, guarded, sums, places = sums + block };

static int rank;
static int size;
static MPI_Win win;

static void expect(int holds, const char* what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static void swap_when(int owner, long expected, long value)
{
    for (long found = -1; found != expected;) {
        MPI_Compare_and_swap(&value, &expected, &found, MPI_LONG, owner, lock, win);
        MPI_Win_flush(owner, win);
    }
}

/* A flush ends all use of the buffer, also for an access that a change of rail has broken off. */
static void store_and_fetch(int owner, long serial)
{
    static long values[chunk];
    const MPI_Aint place = places + (MPI_Aint)rank * chunk;
    for (int index = 0; index < chunk; index++) {
        values[index] = serial + index;
    }
    MPI_Put(values, chunk, MPI_LONG, owner, place, chunk, MPI_LONG, win);
    MPI_Win_flush(owner, win);
    memset(values, 0, sizeof values);
    MPI_Get(values, chunk, MPI_LONG, owner, place, chunk, MPI_LONG, win);
    MPI_Win_flush(owner, win);
    for (int index = 0; index < chunk; index++) {
        expect(values[index] == serial + index, "a chunk");
    }
}

/* Gives the ticket. */
static long take_a_turn(int owner)
{
    static long ones[block];
    for (int index = 0; index < block; index++) {
        ones[index] = 1;
    }
    long ticket;
    MPI_Accumulate(ones, block, MPI_LONG, owner, sums, block, MPI_LONG, MPI_SUM, win);
    MPI_Fetch_and_op(ones, &ticket, MPI_LONG, owner, counter, MPI_SUM, win);

    long value;
    swap_when(owner, 0, rank + 1);
    MPI_Get(&value, 1, MPI_LONG, owner, guarded, 1, MPI_LONG, win);
    MPI_Win_flush(owner, win);
    value++;
    MPI_Put(&value, 1, MPI_LONG, owner, guarded, 1, MPI_LONG, win);
    MPI_Win_flush(owner, win);
    swap_when(owner, rank + 1, 0);
    store_and_fetch(owner, ticket);
    return ticket;
}

int main(int count, char** words)
{
    char path[256];
    long* own;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_allocate((places + (size_t)size * chunk) * sizeof(long), sizeof(long), MPI_INFO_NULL,
                     MPI_COMM_WORLD, &own, &win);
    MPI_Win_lock_all(0, win);
    snprintf(path, sizeof path, "%s.rounds", words[1]);
    FILE* rounds = rank == 0 ? fopen(path, "w") : NULL;
    snprintf(path, sizeof path, "%s.stop", words[1]);

    const long all_turns = (long)turns * size;
    long totals[] = {0, 0}; /* of the round's tickets, and of the ranks that would stop */
    for (int owner = 0; totals[1] == 0; owner = (owner + 1) % size) {
        for (int place = 0; place < places; place++) {
            own[place] = 0;
        }
        MPI_Win_sync(win);
        MPI_Barrier(MPI_COMM_WORLD);
        totals[0] = 0;
        for (int turn = 0; turn < turns; turn++) {
            totals[0] += take_a_turn(owner);
        }
        totals[1] = access(path, F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        MPI_Win_sync(win);
        expect(totals[0] == all_turns * (all_turns - 1) / 2, "the sum of the tickets");
        for (int place = 0; place < places; place++) {
            expect(own[place] == (rank == owner && place != lock ? all_turns : 0), "a count");
        }
        expect(rank != 0 || write(fileno(rounds), ".", 1) == 1, "the file of rounds");
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
