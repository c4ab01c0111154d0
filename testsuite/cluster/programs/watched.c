/* Ranks that talk, wait or hang in the way that the first argument names. Each prints "RANK PID" first.
 *
 *     talk FILE    exchanges checked messages in a ring, with an allreduce, until rank 0 sees that file
 *     errors CALL  sets MPI_ERRORS_RETURN, repeats that call until it fails, and prints what it gave
 *     ring         every rank sends synchronously to the next
 *     odd          rank 2 receives, on a communicator named "halo", while the others are in a barrier
 *     tags         rank 0 sends tag 8 and finalizes, rank 1 probes for tag 9, and the others finalize
 *     late FILE    rank 0 waits outside MPI for that file, and then sends what the others wait for
 *     poll FILE    rank 0 polls until it sees that file, and then does the same
 *     spawn FILE   spawns a rank that waits for that file, and then each side waits for the other
 *     thread FILE  every rank waits for a message from its own second thread, which computes until then
 */
#include <mpi.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { large = 100000 };

static int rank;
static int size;
static const char* argument;
static int outgoing[large];
static int incoming[large];

static int file_exists(void)
{
    return access(argument, F_OK) == 0;
}

static void talk(void)
{
    for (int round = 0, is_over = 0; !is_over; round++) {
        const int count = round % 8 == 0 ? large : 2;
        const int from = (rank + size - 1) % size;
        outgoing[count - 1] = round + rank;
        MPI_Sendrecv(outgoing, count, MPI_INT, (rank + 1) % size, 0, incoming, count, MPI_INT, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (incoming[count - 1] != round + from) {
            MPI_Abort(MPI_COMM_WORLD, 99);
        }
        usleep(20000);
        is_over = rank == 0 && file_exists();
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
}

static void await_error(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int code = MPI_SUCCESS;
    while (code == MPI_SUCCESS) {
        code = strcmp(argument, "allreduce") == 0
                   ? MPI_Allreduce(outgoing, incoming, large, MPI_INT, MPI_SUM, MPI_COMM_WORLD)
                   : MPI_Recv(incoming, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(code, text, &length);

    int failures = MPI_Send(outgoing, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD) != MPI_SUCCESS;
    failures += MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS;
    failures += MPI_Recv(incoming, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    failures += MPI_Ibarrier(MPI_COMM_WORLD, &request) != MPI_SUCCESS ||
                MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    failures += MPI_Comm_size(MPI_COMM_WORLD, &size) != MPI_SUCCESS;
    printf("%d later failures after %.*s\n", failures, (int)strcspn(text, "\n"), text);
}

static void leave_one_out(void)
{
    MPI_Comm halo;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &halo);
    MPI_Comm_set_name(halo, "halo");
    if (rank == 2) {
        MPI_Recv(incoming, 1, MPI_INT, size - 1, 7, halo, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void keep_others_waiting(int polls)
{
    if (rank != 0) {
        MPI_Recv(incoming, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (int flag = 0; !file_exists(); usleep(10000)) {
        for (int count = 0; count < polls; count++) {
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        }
    }
    for (int other = 1; other < size; other++) {
        MPI_Send(outgoing, 1, MPI_INT, other, 5, MPI_COMM_WORLD);
    }
}

static void wait_across_jobs(char** words)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    } else {
        while (!file_exists()) {
            usleep(10000);
        }
    }
    MPI_Comm_set_name(other, "kin");
    MPI_Recv(incoming, 1, MPI_INT, 0, 4, other, MPI_STATUS_IGNORE);
}

static void* compute(void* unused)
{
    while (!file_exists()) {
    }
    MPI_Send(outgoing, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    return unused;
}

int main(int count, char** words)
{
    const char* mode = words[1];
    argument = words[count - 1];
    int level = strcmp(mode, "thread") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(mode, "errors") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%d %d\n", rank, (int)getpid());
    fflush(stdout);

    if (strcmp(mode, "talk") == 0) {
        talk();
    } else if (strcmp(mode, "errors") == 0) {
        await_error();
    } else if (strcmp(mode, "ring") == 0) {
        MPI_Ssend(outgoing, 1, MPI_INT, (rank + 1) % size, 3, MPI_COMM_WORLD);
    } else if (strcmp(mode, "odd") == 0) {
        leave_one_out();
    } else if (strcmp(mode, "tags") == 0 && rank == 0) {
        MPI_Send(outgoing, 1, MPI_INT, 1, 8, MPI_COMM_WORLD);
    } else if (strcmp(mode, "tags") == 0 && rank == 1) {
        MPI_Probe(0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(mode, "late") == 0 || strcmp(mode, "poll") == 0) {
        keep_others_waiting(strcmp(mode, "poll") == 0 ? 1000 : 0);
    } else if (strcmp(mode, "spawn") == 0) {
        wait_across_jobs(words);
    } else if (strcmp(mode, "thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, compute, NULL);
        MPI_Recv(incoming, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pthread_join(thread, NULL);
    }
    MPI_Finalize();
    return 0;
}
