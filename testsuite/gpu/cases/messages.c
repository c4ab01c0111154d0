// ranks: 1 2
// network ranks: 2
#include "buffers.h"

#include <unistd.h>

/* In ints: one packet, several, one piece, and more pieces than a pipeline has slots. */
static const int counts[] = {2, 5000, 60001, 1400003};

CASE(every_kind_of_memory_reaches_every_other)
{
    for (int step = 0; step < LENGTH(counts); step++) {
        for (int from = 0; from < MEMORIES; from++) {
            for (int to = 0; to < MEMORIES; to++) {
                pass_new_buffers(from, to, counts[step], from * MEMORIES + to, WORLD);
            }
        }
    }
}

CASE(scattered_data_reaches_contiguous_data_and_comes_back)
{
    const int pairs[][2] = {
        {DEVICE, DEVICE}, {DEVICE, HOST}, {HOST, DEVICE}, {PINNED, MANAGED}, {POOLED, PINNED}};
    for (int step = 0; step < LENGTH(counts); step++) {
        const int count = counts[step];
        MPI_Datatype spread = every_other(count);
        for (int pair = 0; pair < LENGTH(pairs); pair++) {
            const struct buffer dense = filled_in(pairs[pair][0], count, pair);
            const struct buffer sparse = blank_in(pairs[pair][1], 2 * count);
            MPI_Sendrecv(dense.data, count, MPI_INT, NEXT, 0, sparse.data, 1, spread, PREVIOUS, 0, WORLD,
                         MPI_STATUS_IGNORE);
            EXPECT_SPREAD(download(sparse), count, PREVIOUS, pair);

            const struct buffer back = blank_in(pairs[pair][0], count);
            MPI_Sendrecv(sparse.data, 1, spread, PREVIOUS, 0, back.data, count, MPI_INT, NEXT, 0, WORLD,
                         MPI_STATUS_IGNORE);
            EXPECT_MESSAGE(download(back), count, rank, pair);
            release(dense);
            release(sparse);
            release(back);
        }
        MPI_Type_free(&spread);
    }
}

CASE(a_long_message_is_cut_at_the_end_of_its_buffer)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const int rooms[] = {0, 3, LARGE / 2};
    for (int step = 0; step < 3 * LENGTH(rooms); step++) {
        const int room = rooms[step / 3];
        const struct buffer out = filled_in(step % 3 == 0 ? HOST : DEVICE, LARGE, step);
        const struct buffer in = blank_in(step % 3 == 1 ? HOST : DEVICE, room);
        EXPECT_EQUAL(class_of(MPI_Sendrecv(out.data, LARGE, MPI_INT, NEXT, 0, in.data, room, MPI_INT,
                                           PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE)),
                     MPI_ERR_TRUNCATE);
        EXPECT_MESSAGE(download(in), room, PREVIOUS, step);
        release(out);
        release(in);
    }
}

CASE(a_send_that_nobody_receives_can_be_cancelled)
{
    MPI_Datatype spread = every_other(LARGE);
    const struct buffer out = filled_in(DEVICE, 2 * LARGE, 0);
    for (int round = 0; round < 4; round++) {
        MPI_Request request;
        MPI_Status status;
        int is_cancelled;
        MPI_Issend(out.data, round % 2 == 0 ? LARGE : 1, round % 2 == 0 ? MPI_INT : spread, NEXT, 9, WORLD,
                   &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        EXPECT(is_cancelled);
    }
    MPI_Barrier(WORLD);
    release(out);
    MPI_Type_free(&spread);
}

/* They need more pinned memory than Moor's pool has, and are received in the opposite order. */
CASE(many_long_messages_can_be_under_way_at_once)
{
    enum { MESSAGES = 40 };
    const struct buffer out = filled_in(DEVICE, LARGE + MESSAGES, 0);
    const struct buffer in = blank_in(DEVICE, MESSAGES * LARGE);
    MPI_Request requests[2 * MESSAGES];
    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Isend((int*)out.data + tag, LARGE, MPI_INT, NEXT, tag, WORLD, &requests[tag]);
    }
    for (int tag = MESSAGES - 1; tag >= 0; tag--) {
        MPI_Irecv((int*)in.data + (size_t)tag * LARGE, LARGE, MPI_INT, PREVIOUS, tag, WORLD,
                  &requests[MESSAGES + tag]);
    }
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    const int* got = download(in);
    for (int index = 0; index < MESSAGES * LARGE; index++) {
        EXPECT_EQUAL(got[index], element(PREVIOUS, 0, index / LARGE + index % LARGE));
    }
    release(out);
    release(in);
}

/* More than a paused sender may announce, so that the rest are deferred. */
CASE(long_messages_survive_flow_control)
{
    enum { FLOOD = 8000, FLOOD_COUNT = 1000, MESSAGES = 200, COUNT = 20000 };
    int* filler = filled(FLOOD_COUNT, 0);
    const struct buffer out = filled_in(DEVICE, COUNT, 1);
    const struct buffer in = blank_in(DEVICE, COUNT);
    MPI_Request* requests = malloc((FLOOD + MESSAGES) * sizeof *requests);
    for (int index = 0; index < FLOOD + MESSAGES; index++) {
        const int is_filler = index < FLOOD;
        MPI_Isend(is_filler ? filler : out.data, is_filler ? FLOOD_COUNT : COUNT, MPI_INT, NEXT, is_filler,
                  WORLD, &requests[index]);
    }
    for (int index = 0; index < MESSAGES; index++) {
        MPI_Recv(in.data, COUNT, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_MESSAGE(download(in), COUNT, PREVIOUS, 1);
    }
    for (int index = 0; index < FLOOD; index++) {
        MPI_Recv(in.twin, FLOOD_COUNT, MPI_INT, PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(FLOOD + MESSAGES, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(filler);
    release(out);
    release(in);
}

CASE(an_address_that_is_used_again_gives_its_new_data)
{
    void* last = NULL;
    int repeats = 0;
    for (int round = 0; round < 12; round++) {
        const struct buffer out = filled_in(round % 4 == 3 ? PINNED : DEVICE, LARGE + round / 4, round);
        const struct buffer in = blank_in(DEVICE, LARGE + round / 4);
        repeats += out.data == last;
        last = out.data;
        pass_around(out, in, LARGE + round / 4, round, WORLD);
        release(in);
        release(out);
    }
    EXPECT(repeats > 0);
}

/* The thread's current device is the wrong one for one of the buffers, and must stay what it is. */
CASE(a_process_may_use_several_devices)
{
    MPI_Datatype spread = every_other(LARGE);
    use_device(rank + 1);
    const struct buffer out = filled_in(DEVICE, LARGE, 5);
    const struct buffer sparse = blank_in(DEVICE, 2 * LARGE);
    use_device(rank);
    const struct buffer in = blank_in(DEVICE, LARGE);
    CUcontext before;
    CUcontext after;
    CUDA(cuCtxGetCurrent(&before));

    pass_around(out, in, LARGE, 5, WORLD);
    MPI_Sendrecv(in.data, LARGE, MPI_INT, 0, 0, sparse.data, 1, spread, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    EXPECT_SPREAD(download(sparse), LARGE, PREVIOUS, 5);
    MPI_Allreduce(out.data, in.data, LARGE, MPI_INT, MPI_MAX, WORLD);
    EXPECT_MESSAGE(download(in), LARGE, size - 1, 5);

    CUDA(cuCtxGetCurrent(&after));
    EXPECT(before == after);
    release(out);
    release(in);
    release(sparse);
    MPI_Type_free(&spread);
}

/* The target computes, so its progress thread, which has no context, serves the accesses. */
CASE(a_window_in_device_memory_is_served_while_its_rank_is_outside_mpi)
{
    const struct buffer memory = blank_in(DEVICE, LARGE);
    const struct buffer out = filled_in(PINNED, LARGE, 3);
    MPI_Win win;
    MPI_Win_create(memory.data, LARGE * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, size - 1, 0, win);
        MPI_Put(out.data, LARGE - 1, MPI_INT, size - 1, 0, LARGE - 1, MPI_INT, win);
        MPI_Win_flush(size - 1, win);
        MPI_Accumulate((int*)out.data + LARGE - 1, 1, MPI_INT, size - 1, LARGE - 1, 1, MPI_INT, MPI_MAX, win);
        MPI_Win_unlock(size - 1, win);
    }
    while (rank == size - 1 && ((int*)download(memory))[LARGE - 1] == -1) {
        usleep(1000);
    }
    MPI_Win_free(&win);
    if (rank == size - 1) {
        EXPECT_MESSAGE(download(memory), LARGE, 0, 3);
    }
    release(memory);
    release(out);
}

CASE(device_memory_can_be_attached_to_a_dynamic_window_beside_host_memory)
{
    enum { COUNT = 5000 };
    MPI_Datatype spread = every_other(COUNT);
    const struct buffer out = filled_in(DEVICE, COUNT, 4);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    const struct buffer attached[] = {blank_in(DEVICE, 2 * COUNT), blank_in(HOST, 2 * COUNT)};
    for (int part = 0; part < LENGTH(attached); part++) {
        MPI_Aint target = (MPI_Aint)attached[part].data;
        MPI_Win_attach(win, attached[part].data, (MPI_Aint)attached[part].size);
        MPI_Sendrecv_replace(&target, 1, MPI_AINT, PREVIOUS, 0, NEXT, 0, WORLD, MPI_STATUS_IGNORE);
        const struct buffer back = blank_in(DEVICE, COUNT);

        MPI_Win_fence(0, win);
        MPI_Accumulate(out.data, COUNT, MPI_INT, NEXT, target, 1, spread, MPI_MAX, win);
        MPI_Win_fence(0, win);
        MPI_Get(back.data, COUNT, MPI_INT, NEXT, target, 1, spread, win);
        MPI_Win_fence(0, win);
        EXPECT_SPREAD(download(attached[part]), COUNT, PREVIOUS, 4);
        EXPECT_MESSAGE(download(back), COUNT, rank, 4);
        release(back);
    }
    MPI_Win_free(&win);
    release(attached[0]);
    release(attached[1]);
    release(out);
    MPI_Type_free(&spread);
}

CASE(a_device_can_be_reset_and_used_again_and_reset_before_finalizing)
{
    for (int round = 0; round < 2; round++) {
        use_device(rank);
        pass_new_buffers(DEVICE, DEVICE, LARGE, round, WORLD);
        pass_new_buffers(MANAGED, DEVICE, LARGE, round, WORLD);
        pass_new_buffers(DEVICE, DEVICE, 3, round, WORLD);
        MPI_Barrier(WORLD);
        CUDA(cuDevicePrimaryCtxReset_v2(rank % device_count()));
    }
}
