// Cases for two ranks on the strict provider: what is pinned and exposed, and who must be in MPI.
#include "../../mpi/harness.h"
#include "fabric.h"

#include <fcntl.h>
#include <unistd.h>

enum { MIB = 1 << 20, LONG = 4 * MIB };

static unsigned char buffer[LONG];

// A busy peer may be given a lasting buffer of its own.
static void warm_up(void)
{
    for (int round = 0; round < 100; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

// The nodes share /run, so ranks can signal each other without MPI.
static void raise_flag(const char* path)
{
    close(creat(path, 0600));
}

static int await_flag(const char* path)
{
    for (int waited = 0; waited < 20000 && access(path, F_OK) != 0; waited++) {
        usleep(1000);
    }
    return unlink(path) == 0;
}

CASE(a_rank_pins_under_64_mib_at_its_start)
{
    EXPECT(counted().pinned_bytes < 64 * MIB);
}

CASE(a_transfer_exposes_only_its_buffer_and_only_while_it_lasts)
{
    warm_up();
    const int64_t before = counted().exposed_bytes;
    for (int length = 1 << 10; length <= LONG; length *= 4) {
        MPI_Request request;
        if (rank == 0) {
            MPI_Isend(buffer, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        } else {
            MPI_Irecv(buffer, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        }
        for (int is_done = 0; !is_done; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)) {
            EXPECT(counted().exposed_bytes - before <= length);
        }
        EXPECT_EQUAL(counted().exposed_bytes, before);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

CASE(a_long_receive_finishes_while_its_sender_is_outside_mpi)
{
    for (int length = MIB; length <= LONG; length *= 4) {
        memset(buffer, rank == 0 ? length / MIB : 0, length);
        if (rank == 0) {
            MPI_Request request;
            MPI_Isend(buffer, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            EXPECT(await_flag("/run/received"));
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(buffer, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            raise_flag("/run/received");
            EXPECT(buffer[0] == length / MIB && memcmp(buffer, buffer + 1, length - 1) == 0);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

CASE(a_window_is_exposed_only_until_it_is_freed)
{
    warm_up();
    const int64_t before = counted().exposed_bytes;
    const int64_t writes_before = counted().writes;
    MPI_Win win;
    MPI_Win_create(buffer, MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < 3; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
        MPI_Put(buffer + MIB, MIB, MPI_BYTE, 1 - rank, 0, MIB, MPI_BYTE, win);
        MPI_Win_unlock(1 - rank, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(counted().exposed_bytes - before <= MIB + 4096); // with room for the state of its lock
    EXPECT(counted().exposed_bytes - before >= MIB);
    EXPECT(counted().writes - writes_before >= 2); // the first put has no key yet
    MPI_Win_free(&win);
    EXPECT_EQUAL(counted().exposed_bytes, before);
}

CASE(a_full_send_queue_makes_no_message_travel_twice)
{
    enum { MESSAGES = 2000, LENGTH = 2048 };
    static MPI_Request requests[MESSAGES];
    warm_up();
    const int64_t before = counted().writes;
    for (int index = 0; index < MESSAGES; index++) {
        unsigned char* place = buffer + (size_t)index * LENGTH;
        if (rank == 0) {
            MPI_Isend(place, LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[index]);
        } else {
            MPI_Irecv(place, LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[index]);
        }
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    EXPECT(counted().writes - before <= MESSAGES + MESSAGES / 20);
}
